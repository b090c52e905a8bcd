"""Keeps held-out people out of training, even where they go by another label there."""

import numpy as np

from facewright.arrays import Embeddings, IntArray
from facewright.cleaning.centres import Centres
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.split import Role
from facewright.similarity.search import nearest


def remove_overlap(
    embeddings: Embeddings,
    decisions: Decisions,
    roles: IntArray,
    calibration_metrics: dict[str, float],
) -> Decisions:
    """Drop the training identities, and then the single faces, that match a held-out person.

    `calibration_metrics` must come from the teacher that made `embeddings`.
    """
    same_person, look_alike, move = (
        calibration_metrics[name] for name in ("same_person", "look_alike", "move")
    )
    revised, training = decisions.copy(), roles == Role.TRAIN
    held_out, trained = (
        Centres.of(embeddings, decisions.identities, side & decisions.verified, same_person)
        for side in (~training, training)
    )
    people = held_out.groups.labels

    best = nearest(trained.vectors, held_out.vectors)
    for at in np.flatnonzero(best.scores > look_alike).tolist():
        person = people[best.rows[at]]
        revised.record(trained.groups[at], Reason.OVERLAP, best.scores[at], look_alike, person)

    rows = np.flatnonzero(training & revised.kept)
    best = nearest(embeddings, held_out.vectors, rows=rows)
    # A face that fits its own identity better is a look-alike. An unverified face has no score.
    matches = best.scores > np.fmax(move, revised.scores[rows])
    matched = people[best.rows[matches]]
    revised.record(rows[matches], Reason.OVERLAP, best.scores[matches], move, matched)
    revised.unverify_small_identities()
    return revised
