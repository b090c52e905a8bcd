"""The content of listed entries, checked against the listing."""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from facewright.sources.archives import read_archives
from facewright.sources.entries import changed_error, values
from facewright.sources.folder import read_files
from facewright.sources.lists import read_listed
from facewright.sources.locations import Location
from facewright.sources.records import read_records

_READERS = {
    "folder": read_files,
    "archive": read_archives,
    "list": read_listed,
    "recordio": read_records,
}


def _read(location: Location, kind: str, rows: pa.Table) -> Iterator[bytes | None]:
    if kind == "s3":
        from facewright.sources.s3 import read_objects  # boto3 is slow to import

        yield from read_objects(str(location), rows)
        return
    contents = _READERS[kind](Path(location), rows)
    try:
        for content, listed in zip(contents, rows["sha256"].to_pylist(), strict=True):
            if content is None or hashlib.sha256(content).hexdigest() != listed:
                raise changed_error()
            yield content
    except OSError:
        raise changed_error() from None  # its own message would name the photo


def _read_usable(locations: Mapping[str, Location], rows: pa.Table) -> Iterator[bytes | None]:
    start = 0
    for (source, kind), run in groupby(values(rows, "source", "kind")):
        count = len(list(run))
        yield from _read(locations[source], kind, rows.slice(start, count))
        start += count


def read_entries(locations: Mapping[str, Location], rows: pa.Table) -> Iterator[bytes | None]:
    """Yield the content of each row of a listing: None for one with a reason, or unreadable.

    Any rows will do, but a compressed tar is only read quickly in listed order.
    """
    usable = rows["reason"].is_null()
    contents = _read_usable(locations, rows.filter(usable))
    for has_content in usable.to_pylist():
        yield next(contents) if has_content else None
