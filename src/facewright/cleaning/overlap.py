"""Keeps each person on one side of the split, even where they go by another label on another."""

from collections.abc import Callable

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.cleaning.calibration import overlap_thresholds
from facewright.cleaning.centres import Centres
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.overrides import NO_OVERRIDES, Overrides
from facewright.cleaning.split import Role
from facewright.similarity.search import nearest


def remove_overlap(
    embeddings: Embeddings,
    decisions: Decisions,
    roles: IntArray,
    calibration_metrics: dict[str, float],
    overrides: Overrides = NO_OVERRIDES,
) -> Decisions:
    """Drop the training faces of held-out people, and the validation faces of test people.

    Validation chooses among students, so a test person there would have a say in the model that is
    tested on them. `calibration_metrics` must come from the teacher that made `embeddings`.
    """
    same_person, same_identity, same_face = overlap_thresholds(calibration_metrics)
    revised = decisions.copy()

    def centres(side: BoolArray) -> Centres:
        return Centres.of(embeddings, decisions.identities, side & decisions.verified, same_person)

    for role in (Role.TRAIN, Role.VALIDATION):
        own, protected = centres(roles == role), centres(roles > role)
        if not len(protected):
            continue
        drop_identities(revised, own, protected, same_identity, overrides)
        rest = (roles == role) & revised.kept
        drop_faces(revised, embeddings, rest, protected, same_face, overrides)
    revised.unverify_small_identities()
    return revised


def drop_identities(
    decisions: Decisions,
    own: Centres,
    people: Centres,
    threshold: float,
    overrides: Overrides,
    raised: Callable[[FloatArray, float], float] | None = None,
) -> None:
    """Drop each of the `own` identities that scores above the threshold with one of `people`.

    `raised` gives one identity's threshold from its scores with all of them, and the usual one.
    """
    scores, best = _best(own.vectors, np.arange(len(own)), own.groups.labels, people, overrides)
    for at in np.flatnonzero(scores > threshold).tolist():
        needed = raised(people.vectors @ own.vectors[at], threshold) if raised else threshold
        if scores[at] > needed:
            decisions.record(own.groups[at], Reason.OVERLAP, scores[at], needed, best[at])


def drop_faces(
    decisions: Decisions,
    embeddings: Embeddings,
    which: BoolArray,
    people: Centres,
    threshold: float,
    overrides: Overrides,
) -> None:
    """Do likewise with single faces, under a mask."""
    rows = np.flatnonzero(which)
    scores, best = _best(embeddings, rows, decisions.identities[rows], people, overrides)
    # A face that fits its own identity better is a look-alike. An unverified face has no score.
    found = scores > np.fmax(threshold, decisions.scores[rows])
    decisions.record(rows[found], Reason.OVERLAP, scores[found], threshold, best[found])


def count_removed(decisions: Decisions, people: IntArray) -> dict[str, float]:
    """Count the faces dropped for matching these people, and the identities that went with them."""
    dropped = (decisions.reasons == Reason.OVERLAP) & np.isin(decisions.compared_with, people)
    gone = np.setdiff1d(decisions.identities[dropped], decisions.identities[decisions.kept])
    return {"overlap/removed_people": len(gone), "overlap/removed_faces": int(dropped.sum())}


def _best(
    vectors: FloatArray, rows: IntArray, owners: IntArray, people: Centres, overrides: Overrides
) -> tuple[FloatArray, IntArray]:
    """Give each row's best score and person, among those not declared to be somebody else."""
    places, scores, _ = nearest(vectors, people.vectors, rows=rows)
    labels = people.groups.labels
    for at in np.flatnonzero(np.isin(owners, list(overrides.never_merge))).tolist():
        apart = [overrides.apart(int(owners[at]), label) for label in labels.tolist()]
        allowed = np.where(apart, -np.inf, people.vectors @ vectors[rows[at]])
        places[at], scores[at] = allowed.argmax(), allowed.max()
    return scores, labels[places]
