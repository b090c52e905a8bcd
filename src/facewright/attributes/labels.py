"""Label sheets, understood: which photo or person each row is about, and what it says."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from facewright.attributes.columns import KEYS, MARKS, Column, understand_columns
from facewright.attributes.config import AttributesConfig, override
from facewright.attributes.values import canonical_values, is_spelling
from facewright.attributes.vocabulary import NO, VOCABULARIES, YES
from facewright.data.sheets import Sheet, read_sheet
from facewright.errors import UserError

PINNED_SCHEMA = pa.schema(
    {"sheet": pa.string(), "line": pa.int64(), "path": pa.string(), "label": pa.string()}
)


@dataclass(frozen=True, eq=False)
class Labels:
    """One label sheet."""

    table: pa.Table
    """`line`, the key, and a text column per attribute. A sheet of photos may have `label` too."""
    keyed_by: Literal["path", "label"]

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.table.column_names if name not in ("line", *KEYS)]


def _without_slips(sheet: Sheet, columns: Mapping[str, Column]) -> Sheet:
    """Mend rows that lost a cell, so that their last word stands in a column of numbers.

    Copies of VGGFace2's table have such rows. Which cell was lost is not known, so only the key
    and that word are kept.
    """
    if sheet.table.num_columns < 3:
        return sheet
    before, last = sheet.table.column_names[-2:]
    meanings = {column.name: meaning for meaning, column in columns.items()}
    if meanings.get(before) in KEYS or meanings.get(last) not in VOCABULARIES:
        return sheet
    table, attribute = sheet.table, meanings[last]
    short = table[last].is_null()
    is_number = pc.utf8_is_digit(table[before])
    if not pc.all(is_number.filter(pc.invert(short)), min_count=0).as_py():
        return sheet
    words = pc.unique(table[before].filter(pc.and_(short, pc.invert(is_number)))).to_pylist()
    stray = pa.array([word for word in words if is_spelling(attribute, word)], pa.string())
    slipped = pc.is_in(table[before], stray)
    mended = {
        name: table[name]
        if meanings.get(name) in KEYS
        else pc.if_else(slipped, table[before] if name == last else None, table[name])
        for name in table.column_names
    }
    return replace(sheet, table=pa.table(mended))


def read_labels(path: Path, config: AttributesConfig) -> Labels:
    """Read a sheet. A value of unknown spelling is kept as written, for a gate to count."""
    sheet = read_sheet(path)
    columns = understand_columns(sheet, config.columns)
    sheet = _without_slips(sheet, columns)
    keys = {key: sheet.table[columns.pop(key).name] for key in KEYS if key in columns}
    values = {
        attribute: canonical_values(sheet, name, attribute, heading, config.aliases(attribute))
        for attribute, (name, heading) in sorted(columns.items())
    }
    table = pa.table({"line": sheet.lines, **keys, **values})
    return Labels(table, "path" if "path" in keys else "label")


def _set_model_values_apart(file: Path, table: pa.Table) -> pa.Table:
    """Move each marked value into its mark's column, so that nothing takes it for supplied."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for mark in filter(MARKS.__contains__, table.column_names):
        name = MARKS[mark]
        if name not in columns or set(pc.unique(table[mark]).to_pylist()) - {YES, NO, None}:
            raise UserError(
                f"{file}: {mark} must say true or false of each value in a column {name}. "
                f"Correct it, or skip it: {override('columns', {mark: ''})}"
            )
        marked = pc.equal(table[mark], YES).fill_null(False)
        columns[mark] = pc.if_else(marked, table[name], None)
        columns[name] = pc.if_else(marked, None, table[name])
    return pa.table(columns)


def pin_labels(files: Sequence[Path], config: AttributesConfig) -> pa.Table:
    """Stack sheets: `sheet`, `line`, one of `path` and `label`, and every attribute."""
    names = Counter(file.name for file in files)
    tables = [PINNED_SCHEMA.empty_table()]
    for number, file in enumerate(files, 1):
        labels = read_labels(file, config)
        if not labels.attributes:
            raise UserError(
                f"{file}: has photos or people, but no attribute. Take it out of "
                "attributes.sheets, or name the column, as in: "
                + override("columns", {"label": "mask"})
            )
        table = labels.table.select(["line", labels.keyed_by, *labels.attributes])
        table = _set_model_values_apart(file, table)
        name = file.name if names[file.name] == 1 else f"{file.name} (sheet {number})"
        tables.append(table.append_column("sheet", pa.repeat(name, len(table))))
    return pa.concat_tables(tables, promote_options="default")
