"""The decisions that a person is shown, and the faces to judge them by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from facewright.arrays import FloatArray, IntArray
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.ledger import rows_with
from facewright.data.faceset import FaceSet

MOST_CALLS = 2000
"""Of each kind. Nobody judges more by eye, and the ledger has the rest."""
REPLACED = "replaced"

_MOST_KEPT = 200
_EXAMPLES = 2
_OF_LABELS = (Reason.MERGED, Reason.AMBIGUOUS)
_TRUE_TO_LABEL = (Reason.KEPT, Reason.MERGED, Reason.KEPT_BY_PERSON, Reason.AMBIGUOUS)
_RELEASED_PEOPLE, _PER_RELEASED_PERSON = 12, 3


@dataclass(frozen=True)
class Call:
    """A decision about a photo or, without a path, a whole label. Faces are given as rows."""

    path: str | None
    label: str
    identity: str
    size: int
    score: float | None
    threshold: float | None
    round: int
    other: str | None
    """The label that it was compared with; for a copy, the path."""
    faces: list[int]
    other_faces: list[int]
    own_faces: list[int]
    """Of its own label, where it was compared with another."""


@dataclass(frozen=True)
class Calls:
    closest: list[Call]
    total: int


@dataclass(frozen=True)
class Gallery:
    calls: dict[str, Calls]
    crops: Callable[[IntArray], list[bytes]] | None
    """None where there are only embeddings."""
    released: list[list[bytes]]
    """A few faces of each of a few released people."""


def _closest(rows: IntArray, margins: FloatArray, most: int) -> IntArray:
    margins = np.nan_to_num(np.abs(margins), nan=np.inf)
    if len(rows) > most:
        near = margins <= np.partition(margins, most)[most]
        rows, margins = rows[near], margins[near]
    return rows[np.argsort(margins, kind="stable")[:most]]


def _examples(wanted: IntArray, labels: IntArray, decisions: Decisions) -> dict[int, list[int]]:
    """Give the most typical faces filed under each of these labels, and one to spare."""
    rows = np.flatnonzero(np.isin(labels, wanted))
    doubted = ~np.isin(decisions.reasons[rows], _TRUE_TO_LABEL)
    rows = rows[np.lexsort((-decisions.scores[rows], doubted, labels[rows]))]
    ids, starts, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
    ends = starts + np.minimum(sizes, _EXAMPLES + 1)
    return {int(x): rows[a:b].tolist() for x, a, b in zip(ids, starts, ends, strict=True)}


def _number(value: float) -> float | None:
    return round(float(value), 4) if np.isfinite(value) else None


def closest_calls(inputs: pa.Table, decisions: Decisions) -> dict[str, Calls]:
    """Pick, for each reason, the decisions nearest to their threshold. `inputs` is a manifest."""
    faces = inputs.filter(inputs["reason"].is_null()) if len(inputs) > len(decisions) else inputs
    labels = faces["identity_id"].to_numpy()

    def calls(
        rows: IntArray, scores: FloatArray, thresholds: FloatArray, others: IntArray, reason: Reason
    ) -> Calls:
        sizes = np.ones(len(rows), np.int64)
        if reason in _OF_LABELS:
            _, first, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
            rows = rows[first]
        most = _MOST_KEPT if reason == Reason.KEPT else MOST_CALLS
        picked = _closest(np.arange(len(rows)), scores[rows] - thresholds[rows], most)
        total, rows, copies = len(rows), rows[picked], reason == Reason.DUPLICATE
        examples = _examples(np.append(labels[rows], others[rows]), labels, decisions)
        compared = rows_with(others[rows], faces["face_id" if copies else "identity_id"])
        named = rows_with(decisions.identities[rows], faces["identity_id"])
        path, label, identity, other = (
            faces[column].take(at).cast(pa.string()).to_pylist()
            for column, at in (
                *(("path", rows), ("label", rows), ("label", named)),
                ("path" if copies else "label", compared),
            )
        )

        def beside(row: int, person: int) -> list[int]:
            return [face for face in examples.get(person, []) if face != row][:_EXAMPLES]

        def call(at: int, row: int) -> Call:
            whole, own = reason in _OF_LABELS, int(labels[row])
            theirs = [compared[at].as_py()] if copies else beside(row, int(others[row]))
            return Call(
                *(None if whole else path[at], label[at], identity[at], int(sizes[picked[at]])),
                *(_number(scores[row]), _number(thresholds[row]), int(decisions.rounds[row])),
                other=other[at],
                faces=examples[own][:_EXAMPLES] if whole else [row],
                other_faces=theirs,
                own_faces=[] if whole or copies or others[row] == own else beside(row, own)[:1],
            )

        return Calls([call(at, row) for at, row in enumerate(rows.tolist())], total)

    found, evidence = {}, (decisions.scores, decisions.thresholds, decisions.compared_with)
    for reason in sorted(set(Reason) - {Reason.UNVERIFIED}, key=_place):
        if len(rows := np.flatnonzero(decisions.reasons == reason)):
            found[reason.name.lower()] = calls(rows, *evidence, reason)
    if "match_score" in faces.column_names:
        scores, thresholds = (faces[f"match_{x}"].to_numpy() for x in ("score", "threshold"))
        if len(rows := np.flatnonzero(np.isfinite(scores))):
            found[REPLACED] = calls(rows, scores, thresholds, labels, Reason.OUTLIER)
    return found


def _place(reason: Reason) -> tuple[bool, bool, int]:
    """Show what cleaning changed, then what it nearly changed, then what a person settled."""
    return reason.name.endswith("_BY_PERSON"), reason == Reason.KEPT, reason


def release_sample(release: FaceSet) -> list[list[bytes]]:
    """Pick people by their random ids, not by their looks, preferring those with several faces."""
    people, sizes = np.unique(release.identities, return_counts=True)
    chosen = people[np.argsort(sizes < _PER_RELEASED_PERSON, kind="stable")[:_RELEASED_PEOPLE]]
    rows = (np.flatnonzero(release.identities == person) for person in chosen)
    return [release.encoded(theirs[:_PER_RELEASED_PERSON]) for theirs in rows]
