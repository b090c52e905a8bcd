"""The faces shown in the private report."""

from dataclasses import dataclass

import numpy as np

from facewright.cleaning.decisions import Decisions, Reason
from facewright.data.faceset import FaceSet

_PER_REASON = 12
_RELEASED_PEOPLE, _PER_RELEASED_PERSON = 12, 3


@dataclass(frozen=True)
class Call:
    """One decision, beside a face of whatever it was compared with."""

    crop: bytes
    path: str
    score: float | None
    threshold: float | None
    other_crop: bytes | None
    other_label: str | None


@dataclass(frozen=True)
class Gallery:
    calls: dict[str, list[Call]]
    released: list[list[bytes]]
    """A few faces of each of a few released people."""


def closest_calls(faces: FaceSet, decisions: Decisions) -> dict[str, list[Call]]:
    """Pick, for each reason to drop or relabel, the faces nearest to their threshold."""
    paths, labels = faces.column("path"), faces.column("label")
    face_ids = faces.column("face_id").to_numpy()
    margins = np.abs(decisions.scores - decisions.thresholds)
    typical = decisions.reasons == Reason.KEPT

    def call(row: int) -> Call:
        if decisions.reasons[row] == Reason.DUPLICATE:
            others = np.flatnonzero(face_ids == decisions.compared_with[row])
        else:
            others = np.flatnonzero(
                typical & (decisions.identities == decisions.compared_with[row])
            )
        other = others[np.argsort(-decisions.scores[others], kind="stable")[:1]]
        scored = bool(np.isfinite(margins[row]))
        return Call(
            faces.encoded(np.array([row]))[0],
            paths[row].as_py(),
            float(decisions.scores[row]) if scored else None,
            float(decisions.thresholds[row]) if scored else None,
            faces.encoded(other)[0] if len(other) else None,
            labels[other[0]].as_py() if len(other) else None,
        )

    calls = {}
    for reason in sorted(set(Reason) - {Reason.KEPT, Reason.UNVERIFIED}):
        if len(rows := np.flatnonzero(decisions.reasons == reason)):
            closest = rows[np.argsort(margins[rows], kind="stable")[:_PER_REASON]]
            calls[reason.name.lower()] = [call(row) for row in closest.tolist()]
    return calls


def release_sample(release: FaceSet) -> list[list[bytes]]:
    """Pick people by their random ids, not by their looks, preferring those with several faces."""
    people, sizes = np.unique(release.identities, return_counts=True)
    chosen = people[np.argsort(sizes < _PER_RELEASED_PERSON, kind="stable")[:_RELEASED_PEOPLE]]
    rows = (np.flatnonzero(release.identities == person) for person in chosen)
    return [release.encoded(theirs[:_PER_RELEASED_PERSON]) for theirs in rows]
