"""Boxes and landmarks in a list of photos, under the column names that datasets give them."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from facewright.data.sheets import Sheet
from facewright.errors import UserError
from facewright.sources.entries import values

_CORNERS = ("x1 y1 x2 y2", "xmin ymin xmax ymax", "left top right bottom")
_CORNER_AND_SIZE = (
    "x y w h",
    "x y width height",
    "x1 y1 w h",
    "x1 y1 width height",
    "left top width height",
)
_BOX_PREFIXES = ("face", "box", "bbox", "")
_POINTS = ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
_LANDMARKS = (
    [point + axis for point in _POINTS for axis in "xy"],
    [f"p{point}{axis}" for point in range(1, 6) for axis in "xy"],
    [f"{axis}{point}" for point in range(1, 6) for axis in "xy"],
)


def _all_of(sheet: Sheet, names: Sequence[str]) -> list[str]:
    found = [column for name in names if (column := sheet.find(name))]
    return found if len(found) == len(names) else []


def _numbers(sheet: Sheet, columns: list[str], count: int, what: str) -> NDArray[np.float32]:
    """Read `count` numbers a row, from as many columns or from one. An empty row is NaN."""
    numbers = np.full((len(sheet.table), count), np.nan, np.float32)
    for row, cells in enumerate(values(sheet.table, *columns)):
        if not any(cells):
            continue
        parts = re.findall(r"[^\s,;\[\]()]+", cells[0]) if len(cells) == 1 else cells
        try:
            read = [float((part or "").replace(",", ".")) for part in parts]
        except ValueError:
            read = []
        if len(read) == count and all(map(math.isnan, read)):
            continue
        if len(read) != count or not all(map(math.isfinite, read)):
            raise UserError(
                f"{sheet.path}, line {sheet.lines[row]}: {what} must be {count} numbers, not "
                f"{', '.join(cell or '(empty)' for cell in cells)}. Correct it, or leave it empty."
            )
        numbers[row] = read
    return numbers


def _as_lists(numbers: NDArray[np.float32]) -> pa.Array:
    lists = pa.FixedSizeListArray.from_arrays(
        pa.array(numbers.ravel()), numbers.shape[1], mask=pa.array(np.isnan(numbers[:, 0]))
    )
    return lists.cast(pa.list_(pa.float32()))


def _boxes(sheet: Sheet, taken: list[str]) -> NDArray[np.float32] | None:
    layouts = [
        (_all_of(sheet, [prefix + name for name in layout.split()]), layout in _CORNER_AND_SIZE)
        for prefix in _BOX_PREFIXES
        for layout in (*_CORNERS, *_CORNER_AND_SIZE)
    ]
    for columns, sized in [*layouts, (_all_of(sheet, ["box"]), False)]:
        if not columns or set(columns) & set(taken):
            continue
        boxes = _numbers(sheet, columns, 4, "a box")
        if sized:
            boxes[:, 2:] += boxes[:, :2]
        if len(empty := np.flatnonzero((boxes[:, 2:] <= boxes[:, :2]).any(axis=1))):
            meaning = "left, top, width, height" if sized else "left, top, right, bottom"
            raise UserError(
                f"{sheet.path}, line {sheet.lines[int(empty[0])]}: the box has no area, with "
                f"{', '.join(columns)} read as {meaning}. Correct it, or leave it empty."
            )
        return boxes
    return None


def read_geometry(sheet: Sheet) -> dict[str, pa.Array]:
    """Give the listing's `box` and `landmarks` columns, as far as the sheet has them."""
    layouts = (_all_of(sheet, names) for names in (*_LANDMARKS, ["landmarks"]))
    points = next(filter(None, layouts), [])
    found = {
        "box": _boxes(sheet, points),
        "landmarks": _numbers(sheet, points, 10, "landmarks") if points else None,
    }
    return {name: _as_lists(numbers) for name, numbers in found.items() if numbers is not None}
