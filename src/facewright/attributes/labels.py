"""Label sheets, understood: which photo or person each row is about, and what it says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa

from facewright.attributes.columns import KEYS, understand_columns
from facewright.attributes.config import AttributesConfig
from facewright.attributes.values import canonical_values
from facewright.data.sheets import read_sheet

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


def read_labels(path: Path, config: AttributesConfig) -> Labels:
    """Read a sheet. A value of unknown spelling is kept as written, for a gate to count."""
    sheet = read_sheet(path)
    columns = understand_columns(sheet, config.columns)
    keys = {key: sheet.table[columns.pop(key).name] for key in KEYS if key in columns}
    values = {
        attribute: canonical_values(sheet, name, attribute, heading, config.aliases(attribute))
        for attribute, (name, heading) in sorted(columns.items())
    }
    table = pa.table({"line": sheet.lines, **keys, **values})
    return Labels(table, "path" if "path" in keys else "label")


def pin_labels(files: Sequence[Path], config: AttributesConfig) -> pa.Table:
    """Stack sheets: `sheet`, `line`, one of `path` and `label`, and every attribute."""
    names = Counter(file.name for file in files)
    tables = [PINNED_SCHEMA.empty_table()]
    for number, file in enumerate(files, 1):
        labels = read_labels(file, config)
        table = labels.table.select(["line", labels.keyed_by, *labels.attributes])
        name = file.name if names[file.name] == 1 else f"{file.name} (sheet {number})"
        tables.append(table.append_column("sheet", pa.repeat(name, len(table))))
    return pa.concat_tables(tables, promote_options="default")
