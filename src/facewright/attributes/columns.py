"""Works out what each column of a label sheet holds."""

import re
import unicodedata
from typing import NamedTuple, get_args

import numpy as np
import pyarrow.compute as pc

from facewright.attributes.config import Predictable, override
from facewright.attributes.vocabulary import ATTRIBUTES, as_numbers
from facewright.data.sheet_headers import FILE_NAME, LABEL_NAMES, PATH_NAMES, plain
from facewright.data.sheets import Sheet
from facewright.errors import UserError

KEYS = ("path", "label")
MODEL_LABELLED = "_model_labelled"
MARKS = {name + MODEL_LABELLED: name for name in get_args(Predictable)}
"""The columns in which an export marks a model's values, and the attribute of each."""

_OTHER_NAMES = {
    "pose": "headpose",
    "age": "agegroup agerange ageyears",
    "race": "ethnicity race/ethnicity",
    "gender": "sex male female ismale isfemale",
    "hat": "wearinghat hashat headwear",
    "glasses": "eyeglasses wearingglasses hasglasses spectacles",
    "mask": "wearingmask hasmask facemask masked",
}
_ATTRIBUTE_OF = {name: name for name in ATTRIBUTES} | {
    name: attribute for attribute, names in _OTHER_NAMES.items() for name in names.split()
}


class Column(NamedTuple):
    name: str
    """In the sheet's table."""
    heading: str
    """What it is called: by the settings, by the header or by the file."""


def own_name(heading: str) -> str:
    """Name a column of the user's, clear of the names that stored tables use."""
    name = re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", heading).casefold()).strip("_")
    taken = name in (*KEYS, "line", "sheet", "") or name.endswith(MODEL_LABELLED)
    return f"{name}_column" if taken and name not in MARKS else name


def column_order(name: str) -> tuple[int, str]:
    """Sort the built-in attributes first, each before its mark."""
    attribute = MARKS.get(name, name)
    return ATTRIBUTES.index(attribute) if attribute in ATTRIBUTES else len(ATTRIBUTES), name


def _heading_from_file(stem: str) -> str:
    """VGGFace2 has a list per attribute, with a name such as 09-Eyeglasses."""
    name = re.sub(r"^.*\d-(?=\D)", "", stem)
    name = re.sub(r"(?i)^(list|labels?)[ _-]|[ _-](list|labels?)$", "", name)
    return "label" if name.lower().startswith("identity") else name


def _holds_photos(sheet: Sheet, name: str) -> bool:
    sample = sheet.table[name][:200].drop_null()
    return bool((pc.mean(pc.match_substring_regex(sample, FILE_NAME)).as_py() or 0) > 0.5)


def _given(sheet: Sheet, settings: dict[str, str]) -> dict[str, str]:
    """Apply the `columns` setting. An entry for this file overrides one for all files."""
    prefix = f"{sheet.path.name}:"
    given = {name: meant for key, meant in settings.items() if (name := sheet.find(key))}
    for key, meant in settings.items():
        if key.startswith(prefix):
            if not (name := sheet.find(key.removeprefix(prefix))):
                raise UserError(f'{sheet.path}: has no column for "{key}" in attributes.columns.')
            given[name] = meant
    return given


def _find_keys(sheet: Sheet, given: dict[str, str]) -> dict[str, str]:
    """Give the columns of paths and of labels, where the settings do not."""
    free = [name for name in sheet.table.column_names if name not in given]
    photos = [name for name in free if _holds_photos(sheet, name)]
    named = [name for known in PATH_NAMES if (name := sheet.find(known)) in free]
    paths = [name for name in named if name in photos] or photos or named
    keys = {} if "path" in given.values() or not paths else {str(paths[0]): "path"}
    if not sheet.has_header and len(photos) > 1:
        return {}
    if "label" in given.values():
        return keys
    free = [name for name in free if name not in keys]
    labels = [name for known in LABEL_NAMES if (name := sheet.find(known)) in free]
    if not sheet.has_header and sheet.path.suffix.lower() == ".lst" and len(free) == 2:
        return keys | {free[0]: "", free[1]: "label"}  # MXNet's index, class and path
    if not labels and not keys and "path" not in given.values():
        labels = [name for name in free[:1] if name == "0" and not sheet.has_header]
    return keys | {str(name): "label" for name in labels[:1]}


def _advice(sheet: Sheet, column: str, meaning: str) -> str:
    return override("columns", {f"{sheet.path.name}:{column}": meaning})


def understand_columns(sheet: Sheet, settings: dict[str, str]) -> dict[str, Column]:
    """Key the sheet's columns by what they hold: `path`, `label` or an attribute."""
    given = _given(sheet, settings)
    given |= _find_keys(sheet, given)
    if not set(KEYS) & set(given.values()):
        raise UserError(
            f"{sheet.path}: no column says which photo or person a row is about. Call one path "
            f"or label, or point it out: {_advice(sheet, 'COLUMN', 'label')}"
        )
    rest = [name for name in sheet.table.column_names if name not in given]
    if not sheet.has_header and len(rest) > 1:
        raise UserError(
            f"{sheet.path}: has no header, so what columns {', '.join(rest)} hold (counting from "
            f"0) is not known. Add a header, or name each: {_advice(sheet, rest[0], 'age')}"
        )
    for place, name in enumerate(sheet.table.column_names):
        if name in rest and not sheet.has_header:
            heading = _heading_from_file(sheet.path.stem)
            given[name] = own_name(heading) if heading in given.values() else heading
        elif name in rest and name != str(place) and not name.startswith("Unnamed: "):
            given[name] = own_name(name)  # one with no name is an index that pandas or R wrote
    columns: dict[str, Column] = {}
    for name, heading in given.items():
        if not heading:
            continue
        meaning = heading if heading in KEYS else _ATTRIBUTE_OF.get(plain(heading))
        if meaning == "pose" and _holds_angles(sheet, name):
            meaning = "yaw"
        meaning = meaning or own_name(heading)
        if meaning in columns:
            raise UserError(
                f'{sheet.path}: columns "{columns[meaning].name}" and "{name}" both hold '
                f"{meaning}. Remove one, or skip it: {_advice(sheet, name, '')}"
            )
        columns[meaning] = Column(name, heading)
    # Beside photos, such a column may be a person's attribute that an export wrote. It stays one.
    if "path" in columns and "label" in columns:
        name = columns["label"].name
        if plain(name) in ("name", "id"):
            columns[plain(name)] = Column(name, name)
    return columns


def _holds_angles(sheet: Sheet, name: str) -> bool:
    """Tell degrees from the small numbers that stand for kinds of pose."""
    return bool(np.any(np.abs(as_numbers(sheet.table[name])) > 9))
