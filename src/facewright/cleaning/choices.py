"""The file of a person's choices, as the gallery saves it and as spreadsheets leave it.

No message quotes a cell, as a cell may name a person.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, IntArray
from facewright.data.sheet_headers import plain
from facewright.data.sheets import read_sheet
from facewright.errors import UserError
from facewright.files import sha256

KINDS = KEEP, DROP, RELABEL, NEVER_MERGE = "keep", "drop", "relabel", "never_merge"
COLUMNS = ("choice", "path", "label", "other_label", "by", "when")
NO_CHOICES_YET = ",".join(COLUMNS) + "\n"

_ALIASES = {"path": ("row", "photo", "file"), "other_label": ("new_label",)}
_SPELLINGS = {plain(kind): kind for kind in KINDS} | {"kept": KEEP, "dropped": DROP}
_MOST_BYTES = 200 << 20


@dataclass(frozen=True, eq=False)
class Choices:
    """A row per choice."""

    file: Path
    sha256: str | None
    table: pa.Table
    """COLUMNS, then any of the user's own. All are text, and null where empty."""
    lines: IntArray

    @classmethod
    def none(cls) -> Self:
        table = pa.table({name: pa.array([], pa.string()) for name in COLUMNS})
        return cls(Path(), None, table, np.empty(0, np.int64))

    def are(self, kind: str) -> BoolArray:
        return np.asarray(pc.equal(self.table["choice"], kind).fill_null(False), np.bool_)

    def have(self, column: str) -> BoolArray:
        return np.asarray(self.table[column].is_valid(), np.bool_)

    def refuse(self, faulty: BoolArray, problem: str) -> None:
        """Stop at the first of these rows, if there is one."""
        if faulty.any():
            more = f" (and {faulty.sum() - 1:,} more)" if faulty.sum() > 1 else ""
            raise UserError(f"{self.file}, line {self.lines[faulty][0]}{more}: {problem}")


def _unguarded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Take off the apostrophe that keeps a spreadsheet from running a cell such as =1+1."""
    return pc.replace_substring_regex(cells, r"^'('*[=+\-@\t\r])", r"\1")


def read_choices(file: Path) -> Choices:
    """Read a table of choices, and refuse a row that cannot be understood."""
    if file.is_file() and file.stat().st_size > _MOST_BYTES:
        raise UserError(
            f"{file}: is over {_MOST_BYTES >> 20} MB. Correct that many labels in the source."
        )
    sheet = read_sheet(file)
    found = {name: sheet.find(name, *_ALIASES.get(name, ())) for name in COLUMNS}
    if not found["choice"] or not (found["path"] or found["label"]):
        raise UserError(
            f"{file}: has no column `choice` beside a `path` or a `label`. "
            f"Start it with the header {NO_CHOICES_YET.strip()}"
        )
    nothing = pa.chunked_array([pa.nulls(len(sheet.lines), pa.string())])
    columns = {name: sheet.table[at] if at else nothing for name, at in found.items()}
    own = [name for name in sheet.table.column_names if name not in found.values()]
    columns |= {name: sheet.table[name] for name in own}
    kinds = [_SPELLINGS.get(plain(cell or "")) for cell in columns["choice"].to_pylist()]
    table = pa.table({name: _unguarded(cells) for name, cells in columns.items()})
    table = table.set_column(0, "choice", pa.array(kinds, pa.string()))
    # A row whose choice was emptied has been taken back.
    made = np.asarray(columns["choice"].is_valid(), np.bool_)
    choices = Choices(file, sha256(file), table.filter(made), sheet.lines[made])

    path, label, other = map(choices.have, ("path", "label", "other_label"))
    relabel, apart = choices.are(RELABEL), choices.are(NEVER_MERGE)
    choices.refuse(~choices.have("choice"), f"unknown choice. Write one of {', '.join(KINDS)}.")
    choices.refuse(~path & ~label, "is about nothing. Give a photo's `path`, or a `label`.")
    choices.refuse(relabel & ~other, "relabel needs the new label. Put it in `other_label`.")
    choices.refuse(
        apart & (path | ~label | ~other),
        "never_merge is about two labels. Fill `label` and `other_label`, and leave `path` empty.",
    )
    choices.refuse(
        other & ~relabel & ~apart,
        "keep and drop take no `other_label`. Empty it, or change the choice to relabel.",
    )
    return choices
