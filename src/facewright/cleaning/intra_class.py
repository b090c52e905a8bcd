"""Cleaning within each label: its largest cluster, then whatever fits that cluster's centre."""

import numpy as np

from facewright.arrays import Embeddings, FloatArray
from facewright.cleaning.calibration import LabelThresholds
from facewright.cleaning.centres import centre_scores
from facewright.cleaning.config import MIN_FACES
from facewright.cleaning.dbscan import largest_cluster
from facewright.cleaning.decisions import Decisions, Reason
from facewright.progress import progress
from facewright.similarity.groups import Groups

_MOST_REFINEMENTS = 5
# Among more faces than this, strangers would chain into a cluster at the loose radius.
_SMALL_LABEL = 10
_MINORITY = 0.2


def _scores_against_person(
    faces: Embeddings, thresholds: LabelThresholds, min_samples: int
) -> FloatArray | None:
    members = largest_cluster(faces, thresholds.neighbour, min_samples)
    if members.sum() < MIN_FACES and len(faces) <= _SMALL_LABEL:
        members = largest_cluster(faces, thresholds.loose_neighbour, min_samples)
    for _ in range(_MOST_REFINEMENTS):
        if members.sum() < 2:
            return None
        scores = centre_scores(faces, members, thresholds.same_person)
        before, members = members, scores >= thresholds.member
        if np.array_equal(before, members):
            break
    if members.sum() < MIN_FACES:
        return None
    # Among hundreds of strangers a few look alike, but less so than one person's photos do.
    by_chance = members.mean() < _MINORITY and np.median(scores[members]) < thresholds.minority
    return None if by_chance else scores


def clean_labels(
    embeddings: Embeddings,
    groups: Groups,
    decisions: Decisions,
    thresholds: LabelThresholds,
    min_samples: int,
) -> None:
    """Record each face of these labels as kept, an outlier, or in a label with no cluster."""
    with progress("Clustering", len(groups.rows), "faces") as advance:
        for label, rows in zip(groups.labels, groups, strict=True):
            faces = embeddings[rows]
            scores = _scores_against_person(faces, thresholds, min_samples)
            if scores is None:
                scores = centre_scores(faces, np.ones(len(rows), np.bool_), thresholds.same_person)
                decisions.record(rows, Reason.NO_CLUSTER, scores, thresholds.member, label)
            else:
                decisions.record(rows, Reason.KEPT, scores, thresholds.member, label)
                decisions.reasons[rows[scores < thresholds.member]] = Reason.OUTLIER
            advance(len(rows))
