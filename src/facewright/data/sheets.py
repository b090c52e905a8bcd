"""Tables as people save them: text with any separator, workbooks and Parquet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facewright.arrays import IntArray
from facewright.data.sheet_headers import find_layout, plain
from facewright.data.sheet_rows import SAMPLE_ROWS, Rows, text_rows, workbook_rows
from facewright.errors import UserError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
PADDING = " \t\r\n\x1a\xa0\u200b\u202f\u3000\ufeff"
_NULL = pa.scalar(None, pa.string())


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table without its titles and blank rows."""

    path: Path
    table: pa.Table
    """Every column is trimmed text, null where empty. One with no name is called by its place."""
    lines: IntArray
    """Each row's line or row number in the file."""
    has_header: bool

    def find(self, *names: str) -> str | None:
        """Give the column with the first of these names, ignoring case, spaces, - and _."""
        columns = {plain(column): column for column in self.table.column_names}
        return next((columns[name] for name in map(plain, names) if name in columns), None)


def _trimmed(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim(cells, PADDING)
    # A file that was quoted twice, as VGGFace2's, still has one pair of quotes on its cells.
    if pc.any(pc.starts_with(cells, '"')).as_py():
        cells = pc.replace_substring_regex(cells, r'^"\s*([^"]*?)\s*"$', r"\1")
    return pc.if_else(pc.equal(cells, ""), _NULL, cells)


def _tidy(rows: Rows) -> Rows:
    """Trim the cells, and leave out blank rows and comments."""
    values, offsets = _trimmed(rows.cells.values), rows.cells.offsets.to_numpy()
    filled = np.r_[0, np.cumsum(values.is_valid().to_numpy(zero_copy_only=False))]
    used = np.flatnonzero(np.diff(filled[offsets]))
    cells = pa.ListArray.from_arrays(offsets, values).take(used)
    return Rows(cells, rows.lines[used], rows.spaced)


def _columns(path: Path, rows: Rows, width: int | None) -> pa.Table:
    """Turn rows into columns named by place. `width` is the header's, where there is one."""
    offsets = rows.cells.offsets.to_numpy()
    lengths = np.diff(offsets)
    columns = [
        rows.cells.values.take(pa.array(offsets[:-1] + place, mask=lengths <= place))
        for place in range(lengths.max(initial=0))
    ]
    if width is not None:
        wrong = (lengths < width) & (lengths > 1) & rows.spaced
        for column in columns[width:]:
            wrong |= column.is_valid().to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(wrong)[:1]:
            raise UserError(
                f"{path}, line {rows.lines[row]}: has {lengths[row]} cells where the table has "
                f"{width} columns. Give each column one cell, and put quotes around a cell that "
                "holds the separator."
            )
    return pa.table({"line": rows.lines} | {str(at): cells for at, cells in enumerate(columns)})


def _without_comments(rows: Rows) -> Rows:
    comment = pc.match_substring_regex(pc.list_element(rows.cells, 0), r"^(#(\s|#|$)|```)")
    kept = ~comment.fill_null(False).to_numpy(zero_copy_only=False)
    return rows._replace(cells=rows.cells.filter(kept), lines=rows.lines[kept])


def _data_rows(table: pa.Table) -> slice:
    """Leave out a row of units under the header, and a row of totals at the foot."""
    if len(table) < 2:
        return slice(None)
    first, last = ([cells[row].as_py() for cells in table.columns] for row in (0, -1))
    units = all(re.fullmatch(r"\(\D*\)|\[\D*\]|-+", cell) for cell in first if cell)
    totals = plain(next(filter(None, last))).rstrip(":") in ("total", "totals", "grandtotal")
    return slice(int(units), len(table) - totals)


def _assemble(path: Path, blocks: Iterator[Rows]) -> Sheet:
    blocks = (rows for rows in map(_tidy, blocks) if len(rows.lines))
    first = next(blocks, None)
    if first is None:
        raise UserError(f"{path}: is empty. Give a table with a row per photo or per person.")
    sample = [[cell or "" for cell in row] for row in first.cells[:SAMPLE_ROWS].to_pylist()]
    if first.spaced:
        sample = [row[1:] if row[0] == "#" and row[1:] else row for row in sample]
    header, start, shifted = find_layout(sample, first.spaced)
    if shifted:
        raise UserError(
            f"{path}, line {first.lines[start - 1]}: the header's first name stands over the "
            "photos, so it may have a name too many, which would shift every column. Remove that "
            "name, or call the first column path."
        )
    width = len(header) if header else len(sample[start]) if first.spaced else None
    body = first._replace(cells=first.cells[start:], lines=first.lines[start:])
    parts = [_columns(path, _without_comments(rows), width) for rows in chain([body], blocks)]
    table = pa.concat_tables(parts, promote_options="default")
    lines, table = table["line"].to_numpy(), table.drop_columns("line")
    kept = _data_rows(table)
    lines, table = lines[kept], table[kept]
    names = header or [""] * table.num_columns
    columns = [*table.columns, *[pa.nulls(len(lines), pa.string())] * len(names)]
    used = [(n, c) for n, c in zip(names, columns, strict=False) if n or c.null_count < len(c)]
    return _named(path, used, lines, has_header=header is not None)


def _named(
    path: Path, columns: list[tuple[str, pa.ChunkedArray]], lines: IntArray, has_header: bool
) -> Sheet:
    names = [name or str(place) for place, (name, _) in enumerate(columns)]
    seen: dict[str, int] = {}
    for place, name in enumerate(names):
        if (earlier := seen.setdefault(plain(name), place)) != place:
            raise UserError(
                f"{path}: columns {earlier + 1} and {place + 1} have the same name. "
                "Rename or remove one."
            )
    table = pa.table([cells for _, cells in columns], names=names)
    # Files that were joined end to end repeat their header.
    repeated = np.full(len(lines), has_header)
    for name, cells in columns:
        if name and repeated.any():
            repeated &= np.asarray(pc.equal(cells, name).fill_null(False))
    if repeated.any():
        table, lines = table.filter(~repeated), lines[~repeated]
    return Sheet(path, table, lines, has_header)


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Write a list, such as a box, with spaces between its numbers."""
    if not hasattr(column.type, "value_field"):
        return column.cast(pa.string())
    lists = column.cast(pa.list_(column.type.value_type)).combine_chunks()
    texts = _as_text(pa.chunked_array([lists.values])).combine_chunks()
    joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, texts), " ")
    return pa.chunked_array([joined])


def _parquet(path: Path) -> Sheet:
    """Read the columns that can be text, which pictures and records cannot."""
    with pq.ParquetFile(path) as file:
        opaque = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_struct, pa.types.is_map)
        names = [
            field.name
            for field in file.schema_arrow
            if not field.name.startswith("__index_level_")
            and not any(is_kind(field.type) for is_kind in opaque)
        ]
        table = file.read(names)
    columns = [
        (name.strip(), _trimmed(_as_text(column)))
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return _named(path, columns, np.arange(1, len(table) + 1), has_header=True)


def read_sheet(path: Path) -> Sheet:
    """Read a table. No message quotes a cell, as a cell may name a person."""
    suffix = path.suffix.lower()
    try:
        path.open("rb").close()
        if suffix in PARQUET:
            return _parquet(path)
        return _assemble(path, workbook_rows(path) if suffix in WORKBOOKS else text_rows(path))
    except UnicodeError:
        raise UserError(f'{path}: is not UTF-8 text. Save it as "CSV UTF-8" or xlsx.') from None
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        cause = getattr(error, "strerror", None) or "cannot be read as a table"
        raise UserError(f"{path}: {cause}. Give a CSV, TSV, xlsx or Parquet file.") from error
