"""The labels of an embedding file's rows: one on each line, a column of a sheet, or a .npy."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.sheet_headers import LABEL_NAMES, plain
from facewright.data.sheet_rows import CHARACTERS_PER_BLOCK, SAMPLE_ROWS, workbook_rows
from facewright.data.sheets import PADDING, PARQUET, WORKBOOKS, Sheet, read_sheet
from facewright.errors import UserError
from facewright.jobs.vectors import map_array
from facewright.sources.names import is_photo, stated_label

_TEXT_SHEETS = (".csv", ".tsv")
_NAMES = (*LABEL_NAMES, "labels")
_HEADERS = frozenset(map(plain, _NAMES))


def _from_array(file: Path) -> pa.ChunkedArray:
    array = map_array(file).squeeze()
    if array.ndim != 1 or array.dtype.kind not in "iufSU":
        raise UserError(
            f"{file}: expected a number or a text for each face, but found {array.dtype} of shape "
            f"{array.shape}. Save the labels as one column."
        )
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return pa.chunked_array(pa.array(native, from_pandas=True)).cast(pa.string())


def _lines(file: Path) -> pa.ChunkedArray:
    with file.open(encoding="utf-8-sig") as text:
        blocks = iter(lambda: text.readlines(CHARACTERS_PER_BLOCK), [])
        lines = pa.chunked_array([pa.array(block, pa.string()) for block in blocks], pa.string())
    if pc.any(pc.match_substring(lines, "\0")).as_py():
        raise UnicodeError
    return pc.utf8_trim(lines, PADDING)


def _is_table(file: Path, lines: pa.ChunkedArray) -> bool:
    """Tell columns from names such as "Lee, Ann", which only a sheet would have to quote."""
    first = list(filter(None, lines[:SAMPLE_ROWS].to_pylist()))
    cells = [re.split(r"[\t;,|]", re.sub(r'"[^"]*"', "", line)) for line in first]
    if file.suffix.lower() in _TEXT_SHEETS:
        return 2 * sum(len(row) > 1 for row in cells) > len(cells)
    headed = any(len(row) > 1 and _HEADERS & set(map(plain, row)) for row in cells[:1])
    return headed or any(is_photo(word) for line in first for word in re.split(r"[\s;,|]", line))


def _unquoted(lines: pa.ChunkedArray) -> pa.ChunkedArray:
    inner = pc.replace_substring(pc.utf8_slice_codeunits(lines, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(lines, r'^"([^"]|"")*"$'), inner, lines)


def _column(sheet: Sheet) -> pa.ChunkedArray:
    if name := sheet.find(*_NAMES):
        return sheet.table[name]
    if sheet.table.num_columns == 1:
        return sheet.table[0]
    # Paths and row numbers never repeat.
    repeating = [x for x in sheet.table.columns if 0 < len(x.unique().drop_null()) < len(x)]
    if len(repeating) != 1:
        raise UserError(
            f"{sheet.path}: no column is clearly the labels. "
            "Add a header row that calls it `label`, or give one label on each line."
        )
    return repeating[0]


def _fitted(lines: pa.ChunkedArray, rows: int) -> pa.ChunkedArray:
    """Leave out a header and stray blank lines. A blank that the count needs is a missing label."""
    filled = pc.indices_nonzero(pc.not_equal(lines, ""))
    if not len(filled):
        return lines[:0]
    start, stop = filled[0].as_py(), filled[-1].as_py() + 1
    first = lines[start].as_py()
    # Somebody may be called Id, and is then likely to have a second photo.
    headed = plain(first.lstrip("#")) in _HEADERS and pc.index(lines, first, start + 1).as_py() < 0
    spaced = lines[start + 1 if headed else 0 : stop]
    return spaced if len(spaced) == rows else lines.take(filled[headed:])


def _cells(file: Path, rows: int) -> pa.ChunkedArray:
    if file.suffix.lower() == ".npy":
        return _from_array(file)
    if file.suffix.lower() in PARQUET:
        return _column(read_sheet(file))
    if file.suffix.lower() in WORKBOOKS:
        sheet = read_sheet(file)
        if sheet.table.num_columns > 1:
            return _column(sheet)
        # In a lone column of names, a sheet's first rows would pass for titles.
        cells = pc.binary_join(next(workbook_rows(file)).cells, "")
        return _fitted(pc.utf8_trim(pa.chunked_array([cells]), PADDING), rows)
    lines = _lines(file)
    return _column(read_sheet(file)) if _is_table(file, lines) else _fitted(_unquoted(lines), rows)


def read_labels(file: Path, rows: int, embeddings: Path) -> pa.DictionaryArray:
    """Give the label of each of so many rows, or "" where it has none."""
    try:
        cells = _cells(file, rows)
    except (UnicodeError, pa.ArrowInvalid):
        raise UserError(f"{file}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Give a file of labels.") from error
    if len(cells) != rows:
        raise UserError(
            f"{file}: has {len(cells):,} labels, but {embeddings} has {rows:,} rows. "
            "Give one label for each row, in the same order, with no title above them."
        )
    given = cells.fill_null("").dictionary_encode().combine_chunks()
    texts = (text.replace("\N{NO-BREAK SPACE}", " ") for text in given.dictionary.to_pylist())
    names = pa.array(map(stated_label, texts), pa.string()).dictionary_encode()
    return names.take(given.indices)
