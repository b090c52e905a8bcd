"""The table that people read: one row per input, with its path, its label and its fate."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import IntArray
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.data.spreadsheets import spreadsheet
from facewright.data.tables import read_table, write_table
from facewright.files import atomic

_KIND, _VERSION = "ledger", 1
_NAME = "decisions"


def make_ledger(faces: FaceSet, decisions: Decisions, roles: IntArray) -> pa.Table:
    """Spell out the decisions, add the inputs that gave no face, and sort by path."""

    def look_up(ids: IntArray, key: str, column: str) -> pa.ChunkedArray:
        return faces.manifest[column].take(pc.index_in(ids, faces.manifest[key].combine_chunks()))

    compared_with = pc.if_else(
        decisions.reasons == Reason.DUPLICATE,
        look_up(decisions.compared_with, "face_id", "path"),
        look_up(decisions.compared_with, "identity_id", "label"),
    )
    identity = look_up(decisions.identities, "identity_id", "label")
    with_face = pa.table(
        {
            "path": faces.column("path"),
            "label": faces.column("label"),
            "identity": pc.if_else(decisions.kept, identity, None),
            "kept": decisions.kept,
            "reason": decisions.reason_names(),
            "role": pa.array([role.name.lower() for role in Role]).take(roles),
            "score": pa.array(decisions.scores, from_pandas=True),
            "threshold": pa.array(decisions.thresholds, from_pandas=True),
            "round": decisions.rounds,
            "compared_with": compared_with,
        }
    )
    without = faces.manifest.select(["path", "label", "reason"]).drop_null()
    without = without.append_column("kept", pa.array(np.zeros(len(without), bool)))
    return pa.concat_tables([with_face, without], promote_options="default").sort_by("path")


def write_ledger(folder: Path, ledger: pa.Table) -> None:
    """Write `decisions.parquet`, and `decisions.csv` for spreadsheets."""
    write_table(folder / f"{_NAME}.parquet", ledger, _KIND, _VERSION)
    with atomic(folder / f"{_NAME}.csv") as partial, spreadsheet(partial) as add:
        add(ledger)


def read_ledger(folder: Path) -> pa.Table:
    return read_table(folder / f"{_NAME}.parquet", _KIND, _VERSION)[0]
