"""The rows of a text table or a workbook, cut into cells, before any is known to be a header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook

from facewright.arrays import IntArray
from facewright.data.sheet_headers import FILE_NAME
from facewright.errors import UserError

SAMPLE_ROWS = 200
CHARACTERS_PER_BLOCK = 1 << 22
_CELLS = pa.list_(pa.string())


class Rows(NamedTuple):
    """Consecutive rows, of any lengths."""

    cells: pa.ListArray
    lines: IntArray
    spaced: bool = False
    """Cut at spaces, so that an empty cell leaves no trace."""


def _one_path(words: list[str]) -> bool:
    """Tell "Ann Lee/1.jpg" from a list that has a label before its photo."""
    *before, last = words
    worded = not any(re.search(rf"{FILE_NAME}|\d", word) for word in before)
    in_folder = re.search(FILE_NAME, last) and re.search(r"[/\\]", last)
    return bool(worded and in_folder) and not last.startswith(tuple(before))


def _separator(lines: list[str]) -> str | None:
    """Choose what cuts the most lines into the same number of cells; None for one column."""
    lines = list(islice((line for line in lines if line.strip('\t;,| \n"')), SAMPLE_ROWS))
    if not lines:
        return ","
    lines = lines[min(len(lines) // 2, max(len(lines) - 2, 0)) :]  # titles are in the first half
    for separators in ("\t;,|", " "):
        agreeing = {}
        for separator in separators:
            texts = [line.strip() for line in lines] if separator == " " else lines
            rows = list(csv.reader(texts, delimiter=separator, skipinitialspace=True))
            if separator == " " and all(map(_one_path, filter(None, rows))):
                continue
            widths = Counter(len(row) for row in rows if len(row) > 1)
            if 2 * widths.total() > len(rows):
                agreeing[separator] = max(widths.values())
        if agreeing:
            return max(agreeing, key=agreeing.__getitem__)
    return None


def _quoted_rows(
    path: Path, block: list[str], rest: Iterable[str], separator: str, first: int
) -> Rows:
    """Parse a block of lines. It grows by those of `rest` that finish its last cell."""

    def lines() -> Iterator[str]:
        for index, line in enumerate(chain(block[:], rest)):
            if index == len(block):
                block.append(line)
            yield line.replace("\t", " ").strip() + "\n" if separator == " " else line

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    rows, starts = [], []
    while (start := reader.line_num) < len(block):
        try:
            rows.append(next(reader))
            if reader.line_num > start + 1:  # a line break in a cell, or a quote that swallows rows
                record = block[start : reader.line_num]
                next(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise UserError(
                f"{path}, line {first + start}: a quote opens a cell and is not closed. "
                "Close it, or remove it."
            ) from None
        starts.append(first + start)
    return Rows(pa.array(rows, _CELLS), np.array(starts, np.int64), separator == " ")


def text_rows(path: Path) -> Iterator[Rows]:
    """Read UTF-8 text in blocks. Arrow cuts those that hold no quotes."""
    with path.open(encoding="utf-8-sig") as file:
        block = file.readlines(CHARACTERS_PER_BLOCK)
        if any("\0" in line for line in block[:SAMPLE_ROWS]):
            raise UnicodeError
        separator, first = _separator(block) or "\0", 1
        while block:
            texts = pa.array(block, pa.string())
            lines = np.arange(first, first + len(block))
            if pc.any(pc.match_substring(texts, '"')).as_py():
                yield _quoted_rows(path, block, file, separator, first)
            elif separator == " ":
                yield Rows(pc.ascii_split_whitespace(pc.utf8_trim_whitespace(texts)), lines, True)
            else:
                yield Rows(pc.split_pattern(texts, separator), lines)
            first += len(block)
            block = file.readlines(CHARACTERS_PER_BLOCK)


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() else repr(value)
    if isinstance(value, bool):
        return str(value).upper()
    return value.isoformat() if isinstance(value, datetime) else str(value)


def workbook_rows(path: Path) -> Iterator[Rows]:
    """Read the worksheet with the most rows: the others are taken for notes. Dates are ISO."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = (
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            )
            values = max(sheets, key=lambda sheet: sheet.height).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise UserError(
            f"{path}: cannot be read as a workbook ({error}). Save it again, as xlsx or CSV."
        ) from None
    cells = [[_cell_text(value) for value in row] for row in values]
    yield Rows(pa.array(cells, _CELLS), np.arange(1, len(cells) + 1))
