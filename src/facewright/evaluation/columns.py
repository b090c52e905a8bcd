"""The columns of a benchmark's generated lists, which can have millions of lines."""

import csv
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from facewright.errors import UserError

_HEAD_LINES = 50
_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"-?[0-9][0-9.]*")


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _layout(file: Path, types: list[pa.DataType]) -> tuple[int, str, list[str], int]:
    """Give the first row's place, the separator, the cells above that row, and its width."""
    with file.open(encoding="utf-8-sig") as text:
        lines = [line.rstrip("\n") for line in islice(text, _HEAD_LINES)]
    fewest = min(sum(kind != pa.string() for kind in types), 2)
    for place, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = _cells(line, separator)
            numbers = _numbers(cells)
            if len(cells) >= len(types) and numbers >= fewest and not line.startswith("#"):
                above = [row for row in lines[:place] if row.strip(_SEPARATORS)]
                header = _cells(above[-1], separator) if above else []
                if _numbers(header) >= min(len(cells) / 2, 2):
                    raise pa.ArrowInvalid(f"{above[-1][:80]!r} is neither a header nor such a row")
                return place, separator, header, len(cells)
    raise pa.ArrowInvalid("it does not start with such rows")


def _places(file: Path, wanted: list[str], header: list[str]) -> list[int]:
    """Find columns by name under a header that has any of the names, or else by their order."""
    names = [re.sub(r"[ -]", "_", name).upper() for name in header]
    if not set(names) & set(wanted):
        return list(range(len(wanted)))
    if missing := [name for name in wanted if name not in names]:
        raise UserError(f"{file}: has no column {missing[0]}. Restore the benchmark's own file.")
    return [names.index(name) for name in wanted]


def _skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(_SEPARATORS + "\x1a") else "skip"


def read_columns(file: Path, columns: Mapping[str, pa.DataType]) -> pa.Table:
    """Read these columns, whatever the separator. Only a column of floats may have empty cells.

    Names in upper case are looked for in the file's header, if it has one.
    """
    try:
        skipped, separator, header, width = _layout(file, list(columns.values()))
        places = [str(place) for place in _places(file, list(columns), header)]
        names = list(map(str, range(width)))
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=skipped, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=_skip_if_blank),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(places, columns.values(), strict=True)),
                include_columns=places,
                strings_can_be_null=True,
            ),
        ).rename_columns(list(columns))
    except OSError as error:
        cause = error.strerror or "cannot be read"
        raise UserError(f"{file}: {cause}. Restore it from the benchmark's files.") from error
    except UnicodeError:
        raise UserError(f"{file}: is not UTF-8 text. Save it as UTF-8.") from None
    except (pa.ArrowException, csv.Error) as error:
        raise UserError(
            f"{file}: expected rows of {', '.join(columns)}, but: {str(error)[:200]}. "
            "Correct that row, or restore the benchmark's own file."
        ) from None
    cells = [pc.ascii_trim_whitespace(x) if x.type == pa.string() else x for x in table.columns]
    return _without_blanks(file, pa.table(cells, table.column_names))


def _without_blanks(file: Path, table: pa.Table) -> pa.Table:
    needed = table.select([one.name for one in table.schema if not pa.types.is_floating(one.type)])
    if not any(column.null_count for column in needed.columns):
        return table
    empty = sum(column.is_null().to_numpy().astype(int) for column in needed.columns)
    for row in ((empty > 0) & (empty < needed.num_columns)).nonzero()[0][:1]:
        raise UserError(f"{file}, row {row + 1} of the data: has an empty cell. Fill it in.")
    return table.filter(empty == 0)
