"""An export's `labels.csv`, which gives back labels that its format could not hold."""

import csv
import re
from pathlib import Path
from typing import Literal

from facewright.errors import UserError
from facewright.sources.names import exact_label

LABELS = "labels.csv"
# The apostrophe that keeps a spreadsheet from running a cell as a formula.
_GUARD = re.compile(r"^'(?='*[=+\-@\t\r])")


def exported_labels(file: Path, key: Literal["class", "folder"]) -> dict[str, str]:
    """Give the label of each class or folder, or nothing if the file is absent or another table."""
    if not file.is_file():
        return {}
    # Not read as a sheet, which would trim the labels.
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        try:
            rows = csv.DictReader(lines, restval="")
            if not {"class", "label", key} <= set(rows.fieldnames or ()):
                return {}
            return {
                exact_label(row[key]): exact_label(_GUARD.sub("", row["label"])) for row in rows
            }
        except csv.Error as error:
            raise UserError(f"{file}: damaged ({error}). Restore it, or move it away.") from error
