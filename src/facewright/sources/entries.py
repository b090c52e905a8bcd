"""The table that every kind of source is listed as."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from facewright.errors import UserError
from facewright.sources.config import MAIN

LARGEST_FILE = 1 << 29
"""In bytes. A 50-megapixel photo with four 16-bit channels and no compression fits."""

SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "label": pa.string(),
        "sha256": pa.string(),
        "reason": pa.string(),
        "box": pa.list_(pa.float32()),  # left, top, right, bottom
        "landmarks": pa.list_(pa.float32()),  # x, y of five points
        "source": pa.string(),
        # The rest finds the bytes again: which reader, in which file, and where in it.
        "kind": pa.string(),
        "file": pa.string(),
        "offset": pa.int64(),
        "size": pa.int64(),
        "etag": pa.string(),
        "version": pa.string(),
    }
)


class UnreachableSourceError(UserError):
    """A source is not there to be listed, and may come back."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(problem, advice)
        self.problem = problem

    def __str__(self) -> str:
        return ". ".join(self.args)


def entries(kind: str, **columns: Any) -> pa.Table:
    """Make a listing from some of its columns. The others are null."""
    rows = len(columns["path"])
    columns |= {"source": pa.repeat(MAIN, rows), "kind": pa.repeat(kind, rows)}
    filled = [columns.get(field.name, pa.nulls(rows, field.type)) for field in SCHEMA]
    return pa.table(filled, schema=SCHEMA)


def values(table: pa.Table, *names: str) -> Iterator[tuple[Any, ...]]:
    """Go through some columns, row by row."""
    for batch in table.select(names).to_batches(1 << 16):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def tabulated(rows: Iterator[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    """Make a table of rows, of which only a few are Python objects at a time."""
    batches = []
    while some := list(islice(rows, 1 << 13)):
        batches.append(pa.record_batch(list(zip(*some, strict=True)), schema=schema))
    return pa.Table.from_batches(batches, schema)


def changed_error() -> UserError:
    return UserError(
        "A photo in the source was changed, moved or made unreadable after the source was "
        "listed. Run the command again once nothing is writing to the source."
    )
