"""Cleaning within each label: its largest cluster, then whatever fits that cluster's centre."""

import numpy as np

from facewright.arrays import Embeddings, FloatArray
from facewright.cleaning.calibration import LabelThresholds
from facewright.cleaning.centres import centre_scores
from facewright.cleaning.clustering import largest_cluster
from facewright.cleaning.config import MIN_FACES, CleanConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.progress import progress
from facewright.similarity.groups import Groups

_MOST_REFINEMENTS = 5
# Among more faces than this, strangers would chain into a cluster at the loose radius.
_SMALL_LABEL = 10
_MINORITY = 0.2
# The cluster only seeds the centre, and faces come in the order of a hash: a sample will do.
_CLUSTERED = 2048


def _scores_against_person(
    faces: Embeddings, thresholds: LabelThresholds, config: CleanConfig
) -> FloatArray | None:
    members = np.zeros(len(faces), np.bool_)
    members[:_CLUSTERED] = largest_cluster(faces[:_CLUSTERED], thresholds.neighbour, config)
    if members.sum() < MIN_FACES and len(faces) <= _SMALL_LABEL:
        members = largest_cluster(faces, thresholds.loose_neighbour, config)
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
    config: CleanConfig,
) -> None:
    """Record each face of these labels as kept, an outlier, or in a label with no cluster."""
    with progress("Clustering", len(groups.rows), "faces") as advance:
        for label, rows in zip(groups.labels, groups, strict=True):
            faces = embeddings[rows]
            scores = _scores_against_person(faces, thresholds, config)
            if scores is None:
                scores = centre_scores(faces, np.ones(len(rows), np.bool_), thresholds.same_person)
                decisions.record(rows, Reason.NO_CLUSTER, scores, thresholds.member, label)
            else:
                decisions.record(rows, Reason.KEPT, scores, thresholds.member, label)
                far = scores < thresholds.member
                decisions.record(rows[far], Reason.OUTLIER, scores[far], thresholds.member, label)
            advance(len(rows))
