"""Parquet files that say what they are and which version of their format they follow."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facewright.errors import UserError
from facewright.files import atomic

_KEY = b"facewright"
_ROWS_PER_CHUNK = 1 << 20
_ROWS_PER_GROUP = 1 << 14
"""Few, as reading one row decodes its whole group."""


def sort_table(table: pa.Table, name: str) -> pa.Table:
    """Sort stably. Arrow's `sort_by` fails on over 2 GiB of text, such as 34 million hashes."""
    order = pc.sort_indices(table[name])
    parts = [order[at : at + _ROWS_PER_CHUNK] for at in range(0, len(order), _ROWS_PER_CHUNK)]

    def in_order(column: pa.ChunkedArray) -> pa.ChunkedArray:
        wide = column.cast(pa.large_string()) if column.type == pa.string() else column
        whole = wide.combine_chunks()
        return pa.chunked_array([whole.take(rows).cast(column.type) for rows in parts], column.type)

    return pa.table(list(map(in_order, table.columns)), schema=table.schema)


def write_table(path: Path, table: pa.Table, kind: str, version: int, **facts: Any) -> None:
    """Write atomically, with the format's name, its version and any JSON-able `facts`."""
    header = json.dumps({"kind": kind, "version": version, **facts}, sort_keys=True)
    with atomic(path) as partial:
        table = table.combine_chunks().replace_schema_metadata({_KEY: header})
        pq.write_table(table, partial, row_group_size=_ROWS_PER_GROUP, compression="zstd")


def read_table(path: Path, kind: str, version: int) -> tuple[pa.Table, dict[str, Any]]:
    """Read a table and its facts, refusing another kind of file or a newer format."""
    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"{path}: cannot be read as a {kind} file: {error}") from error
    facts: dict[str, Any] = json.loads((table.schema.metadata or {}).get(_KEY, "{}"))
    if facts.pop("kind", None) != kind:
        raise UserError(f"{path}: not a Facewright {kind} file.")
    if (found := facts.pop("version")) > version:
        raise UserError(
            f"{path}: {kind} format {found} is newer than this Facewright reads ({version}). "
            "Upgrade Facewright."
        )
    return table.replace_schema_metadata(), facts
