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
from facewright.data.tables import read_table, sort_table, write_table
from facewright.files import atomic

_KIND, _VERSION = "ledger", 1
_NAME = "decisions"


def make_ledger(faces: FaceSet, decisions: Decisions, roles: IntArray) -> pa.Table:
    """Give the ledger of a whole FaceSet."""
    return ledger_of_inputs(faces.manifest, decisions, roles)


def ledger_of_inputs(
    inputs: pa.Table, decisions: Decisions, roles: IntArray | None = None
) -> pa.Table:
    """Spell out the decisions, add the inputs that gave no face, and sort by path.

    `inputs` has `path`, `label`, `face_id`, `identity_id` and `reason`, as a manifest does. The
    decisions are about its rows that have no reason. Without `roles`, there is no such column.
    """
    faces = inputs.select(["path", "label"]).filter(inputs["reason"].is_null())

    def look_up(ids: IntArray, key: str, column: str) -> pa.ChunkedArray:
        rows = pc.index_in(ids, inputs[key].combine_chunks())
        return inputs[column].take(rows).cast(pa.string())

    compared_with = pc.if_else(
        decisions.reasons == Reason.DUPLICATE,
        look_up(decisions.compared_with, "face_id", "path"),
        look_up(decisions.compared_with, "identity_id", "label"),
    )
    identity = look_up(decisions.identities, "identity_id", "label")
    names_of_roles = pa.array([role.name.lower() for role in Role])
    with_face = pa.table(
        {
            "path": faces["path"],
            "label": faces["label"],
            "identity": pc.if_else(decisions.kept, identity, None),
            "kept": decisions.kept,
            "reason": decisions.reason_names(),
            **({} if roles is None else {"role": names_of_roles.take(roles)}),
            "score": pa.array(decisions.scores, from_pandas=True),
            "threshold": pa.array(decisions.thresholds, from_pandas=True),
            "round": decisions.rounds,
            "compared_with": compared_with,
        }
    )
    without = inputs.select(["path", "label", "reason"]).drop_null()
    without = without.append_column("kept", pa.array(np.zeros(len(without), bool)))
    return sort_table(pa.concat_tables([with_face, without], promote_options="default"), "path")


def count_fates(ledger: pa.Table) -> dict[str, float]:
    """Count `inputs`, `kept`, `people`, and each `kept_as/REASON` and `dropped/REASON`."""
    counts: dict[str, float] = {
        "inputs": len(ledger),
        "kept": pc.sum(ledger["kept"]).as_py(),
        "people": pc.count_distinct(ledger["identity"]).as_py(),
    }
    for group in ledger.group_by(["kept", "reason"]).aggregate([([], "count_all")]).to_pylist():
        fate = "kept_as" if group["kept"] else "dropped"
        counts[f"{fate}/{group['reason']}"] = group["count_all"]
    return dict(sorted(counts.items()))


def write_ledger(folder: Path, ledger: pa.Table) -> None:
    """Write `decisions.parquet`, and `decisions.csv` for spreadsheets."""
    write_table(folder / f"{_NAME}.parquet", ledger, _KIND, _VERSION)
    with atomic(folder / f"{_NAME}.csv") as partial, spreadsheet(partial) as add:
        add(ledger)


def read_ledger(folder: Path) -> pa.Table:
    return read_table(folder / f"{_NAME}.parquet", _KIND, _VERSION)[0]
