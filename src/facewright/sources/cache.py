"""What was found in files that have not changed since, so that they are not read again."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from facewright.data.tables import read_table, write_table
from facewright.errors import UserError


def stamp(status: os.stat_result) -> str:
    """Sum up what any write to a file changes, even one that restores its date."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def read_cache(cache: Path | None, kind: str) -> tuple[pa.Table, dict[str, Any]] | None:
    """Read a cache, unless it is absent, damaged, or from another kind of source."""
    try:
        return read_table(cache, kind, 1) if cache else None
    except UserError:
        return None


def scan_changed(
    stamps: Mapping[str, str], scan: Callable[[str], pa.Table], cache: Path | None, kind: str
) -> pa.Table:
    """Join `scan(name)` for every name, taking it from the cache where the stamp is the same."""
    known, start = {}, 0
    if cached := read_cache(cache, kind):
        for name, seen, rows in cached[1]["files"]:
            known[name, seen] = cached[0].slice(start, rows)
            start += rows
    parts = {key: known[key] if key in known else scan(key[0]) for key in stamps.items()}
    table = pa.concat_tables(parts.values())
    if cache and parts.keys() != known.keys():
        write_table(cache, table, kind, 1, files=[(*key, len(part)) for key, part in parts.items()])
    return table
