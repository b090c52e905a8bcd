"""Writes CSV files that are safe to open in a spreadsheet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv


def _as_text(cells: pa.Array) -> pa.Array:
    # A spreadsheet would run a cell such as =1+1; after an apostrophe it stays text.
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    guarded = pc.replace_substring_regex(cells, r"^('*[=+\-@\t\r])", r"'\1")
    return pc.if_else(pc.match_substring_regex(cells, r"^-\d+(\.\d+)?$"), cells, guarded)


@contextmanager
def spreadsheet(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that adds rows to a new CSV file. The first rows bring the header."""
    with path.open("wb") as file:
        start = file.write("\N{BYTE ORDER MARK}".encode())  # or Excel garbles accented names

        def add(rows: pa.Table) -> None:
            names = _as_text(pa.array(rows.column_names)).to_pylist()
            options = csv.WriteOptions(include_header=file.tell() == start)
            csv.write_csv(pa.table(list(map(_as_text, rows.columns)), names), file, options)

        yield add
