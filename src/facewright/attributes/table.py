"""The stored attributes of a FaceSet, and the pinned labels that they come from."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow.csv import write_csv

from facewright.data.tables import read_table, write_table
from facewright.files import atomic

_FACES, _UNMATCHED, _VERSION = "faces.parquet", "unmatched.parquet", 1


def write_pinned_labels(file: Path, labels: pa.Table) -> None:
    write_table(file, labels, "labels", _VERSION)


def read_pinned_labels(file: Path) -> pa.Table:
    return read_table(file, "labels", _VERSION)[0]


def write_attributes(
    folder: Path, attributes: pa.Table, faces: int, per_person: Sequence[str] = ()
) -> None:
    """`per_person` names the columns that describe a face's person, and not the photo."""
    facts = {"faces": faces, "per_person": list(per_person)}
    write_table(folder / _FACES, attributes, "attributes", _VERSION, **facts)


def read_per_person(folder: Path) -> list[str]:
    return list(read_table(folder / _FACES, "attributes", _VERSION)[1]["per_person"])


def read_attributes(folder: Path) -> pa.Table:
    """Give a row per face, and a text column per attribute that any face has; null if unknown."""
    table, facts = read_table(folder / _FACES, "attributes", _VERSION)
    # Parquet forgets how many rows a table without columns has.
    return table if table.num_columns else pa.table([pa.nulls(facts["faces"])], [""]).select([])


def write_unmatched(folder: Path, unmatched: pa.Table) -> None:
    write_table(folder / _UNMATCHED, unmatched, "unmatched labels", _VERSION)


def read_unmatched(folder: Path) -> pa.Table:
    """Give the `sheet` and `line` of each row that is about no photo or person of the source."""
    return read_table(folder / _UNMATCHED, "unmatched labels", _VERSION)[0]


def write_conflicts(folder: Path, conflicts: pa.Table) -> None:
    """Leave the contradicting rows where the user can look them up."""
    with atomic(folder / "conflicts.csv") as file:
        write_csv(conflicts, file)
