"""The table that people read: one row per input, with its path, its label and its fate."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, IntArray
from facewright.cleaning.choices import Choices
from facewright.cleaning.decisions import NOBODY, Decisions, Reason
from facewright.cleaning.review import ABSENT, Review
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.data.spreadsheets import spreadsheet
from facewright.data.tables import read_table, sort_table, write_table
from facewright.files import atomic

_KIND, _VERSION = "ledger", 1
_NAME = "decisions"
_OF_GROUP_PHOTOS = ("replaced_score", "match_score", "match_threshold")
_ROWS_PER_WRITE = 1 << 18


def rows_with(ids: IntArray, column: pa.ChunkedArray) -> pa.Array:
    """Give the first row that holds each id, or null. Only the ids asked for are hashed."""
    wanted = pc.unique(pa.array(ids, pa.int64()))
    places = np.asarray(pc.index_in(column, wanted).fill_null(len(wanted)))
    first = np.full(len(wanted) + 1, len(column))
    np.minimum.at(first, places, np.arange(len(column)))
    return pa.array(first, mask=first == len(column)).take(pc.index_in(ids, wanted))


def make_ledger(
    faces: FaceSet, decisions: Decisions, roles: IntArray, review: Review | None = None
) -> pa.Table:
    """Give the ledger of a whole FaceSet."""
    review = review or Review.of(Choices.none(), faces.manifest)
    return ledger_of_inputs(faces.manifest, decisions, review, roles)


def ledger_of_inputs(
    inputs: pa.Table,
    decisions: Decisions,
    review: Review,
    roles: IntArray | None = None,
) -> pa.Table:
    """Spell out the decisions, add the inputs that gave no face, and sort by path.

    `inputs` has `path`, `label`, `face_id`, `identity_id` and `reason`, as a manifest does. The
    decisions are about its rows that have no reason. Without `roles`, there is no such column.
    """
    has_face = np.asarray(inputs["reason"].is_null())
    face_of = pa.array(np.cumsum(has_face) - 1, mask=~has_face)

    def spread(values: Any) -> pa.Array:
        per_face = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
        return per_face if has_face.all() else per_face.take(face_of)

    def look_up(ids: IntArray, where: BoolArray, key: str, column: str) -> pa.ChunkedArray:
        rows = rows_with(np.where(where, ids, NOBODY), inputs[key])
        return inputs[column].take(spread(rows)).cast(pa.string())

    copies = decisions.reasons == Reason.DUPLICATE
    compared_with = pc.coalesce(
        look_up(decisions.compared_with, copies, "face_id", "path"),
        look_up(decisions.compared_with, ~copies, "identity_id", "label"),
    )
    if len(review.tested):
        theirs = pc.index_in(decisions.compared_with, review.tested["identity_id"])
        compared_with = pc.coalesce(compared_with, review.tested["label"].take(spread(theirs)))
    names_of_roles = pa.array([role.name.lower() for role in Role])
    chosen = review.choices.table.select(["choice", "by", "when"]).take(
        spread(pa.array(review.choice_of, mask=review.choice_of == ABSENT))
    )
    ledger = pa.table(
        {
            "path": inputs["path"],
            "label": inputs["label"],
            "identity": look_up(decisions.identities, decisions.kept, "identity_id", "label"),
            "kept": spread(decisions.kept).fill_null(False),
            "reason": pc.coalesce(inputs["reason"], spread(decisions.reason_names())),
            **({} if roles is None else {"role": names_of_roles.take(spread(roles))}),
            "score": spread(decisions.scores),
            "threshold": spread(decisions.thresholds),
            "round": spread(decisions.rounds),
            "compared_with": compared_with,
            **{name: inputs[name] for name in _OF_GROUP_PHOTOS if name in inputs.column_names},
            "choice": chosen["choice"],
            "chosen_by": chosen["by"],
            "chosen_when": chosen["when"],
        }
    )
    # Row numbers are in order already.
    return ledger if pa.types.is_integer(ledger["path"].type) else sort_table(ledger, "path")


def count_fates(ledger: pa.Table) -> dict[str, float]:
    """Count `inputs`, `kept`, `people`, and each `kept_as/REASON` and `dropped/REASON`."""
    counts: dict[str, float] = {
        "inputs": len(ledger),
        "kept": pc.sum(ledger["kept"]).as_py(),
        "people": pc.count_distinct(ledger["identity"]).as_py(),
    }
    if "match_score" in ledger.column_names:
        counts["replaced_faces"] = pc.count(ledger["match_score"]).as_py()
    for group in ledger.group_by(["kept", "reason"]).aggregate([([], "count_all")]).to_pylist():
        fate = "kept_as" if group["kept"] else "dropped"
        counts[f"{fate}/{group['reason']}"] = group["count_all"]
    return dict(sorted(counts.items()))


def write_ledger(folder: Path, ledger: pa.Table) -> None:
    """Write `decisions.parquet`, and `decisions.csv` for spreadsheets."""
    write_table(folder / f"{_NAME}.parquet", ledger, _KIND, _VERSION)
    with atomic(folder / f"{_NAME}.csv") as partial, spreadsheet(partial) as add:
        for start in range(0, len(ledger), _ROWS_PER_WRITE):
            add(ledger.slice(start, _ROWS_PER_WRITE))


def read_ledger(folder: Path) -> pa.Table:
    return read_table(folder / f"{_NAME}.parquet", _KIND, _VERSION)[0]
