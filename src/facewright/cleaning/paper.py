"""A round of CAST as published: fixed cosines, the largest cluster, and nothing else."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from facewright.arrays import Embeddings
from facewright.cleaning.calibration import Calibration, Evidence, MatchThresholds
from facewright.cleaning.centres import PLAIN_MEANS, Centres
from facewright.cleaning.clustering import largest_cluster
from facewright.cleaning.config import MIN_FACES, PaperConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.round import Round
from facewright.cleaning.thresholds import PairScores, require_labels, rival_scores
from facewright.errors import UserError
from facewright.progress import progress
from facewright.similarity.groups import Groups
from facewright.similarity.search import nearest

_MOST_STRANGERS_AS_NEIGHBOURS = 0.01
_DECILE = 1.28  # of a standard normal


def _refuse(faults: Mapping[str, bool]) -> None:
    if found := [fault for fault, holds in faults.items() if holds]:
        raise UserError(
            f"The cosines of clean.paper do not fit this recogniser: {'; '.join(found)}. "
            "Use clean=derived, which fits any, or set them for it."
        )


def _check_faces(
    embeddings: Embeddings, groups: Groups, paper: PaperConfig, round_number: int
) -> Calibration:
    """Give a round's constants, or refuse a teacher whose faces they would not sort."""
    similarity = paper.similarity[min(max(round_number, 1), len(paper.similarity)) - 1]
    require_labels(len(groups), "photos")
    scores = PairScores.of(embeddings, groups)
    pairs = scores.unmix()
    same, strangers, high = pairs.same.at(0), pairs.strangers.at(0), pairs.same.at(_DECILE)
    joined = float(np.mean(scores.across >= similarity))
    _refuse(
        {
            f"{joined:.1%} of strangers' pairs (median {strangers:.3f}) reach similarity "
            f"{similarity:g}, so noise would stay": joined > _MOST_STRANGERS_AS_NEIGHBOURS,
            f"under a tenth of one person's pairs (median {same:.3f}) reach similarity "
            f"{similarity:g}, so good faces would go": high < similarity,
            f"over a tenth of one person's pairs (median {same:.3f}) exceed duplicate "
            f"{paper.duplicate:g}, and would pass for copies": high > paper.duplicate,
        }
    )
    measured = {"same_person": same, "strangers": strangers, "separation": pairs.separation}
    constants = paper.model_dump() | {"similarity": similarity}
    return Calibration(measured | constants, [scores.evidence("similarity", "duplicate")], "paper")


def _check_centres(centres: Centres, paper: PaperConfig) -> Evidence:
    """Refuse a teacher under which most labels would pass for another."""
    require_labels(len(centres), "photos that agree")
    rivals = rival_scores(centres)
    usual = float(np.median(rivals))
    fault = "a label's nearest other scores {:.3f} at the median, above {} {:g}, so most would go"
    limits = {"delete": paper.delete, "overlap": paper.overlap}
    _refuse({fault.format(usual, name, limit): usual > limit for name, limit in limits.items()})
    return Evidence("Centre to centre", {"nearest other label": rivals}, ("delete", "merge"))


def _keep_largest_clusters(work: Round, similarity: float) -> None:
    """Keep each label's largest cluster, if it has three faces. A score is to its nearest face."""
    groups, decisions, config = work.groups(fewest=1), work.decisions, work.config
    with progress("Clustering", len(groups.rows), "faces") as advance:
        for label, rows in zip(groups.labels, groups, strict=True):
            advance(len(rows))
            faces = work.embeddings[rows]
            members = largest_cluster(faces, similarity, config) if len(rows) >= MIN_FACES else None
            if members is None or members.sum() < MIN_FACES:
                decisions.record(rows, Reason.NO_CLUSTER, np.nan, similarity, label)
                continue
            own = np.where(members, members.cumsum() - 1, -1)
            scores = nearest(faces, faces[members], skip=own).scores
            decisions.record(rows, Reason.KEPT, scores, similarity, label)
            decisions.record(rows[~members], Reason.OUTLIER, scores[~members], similarity, label)


def clean_as_published(work: Round, paper: PaperConfig, round_number: int) -> Calibration:
    """Cluster each label, then merge and delete labels by their centres."""
    calibration = _check_faces(work.embeddings, work.training_groups(), paper, round_number)
    _keep_largest_clusters(work, calibration.thresholds["similarity"])
    centres = work.centres(PLAIN_MEANS)
    rivals = _check_centres(centres[0], paper)
    matches = MatchThresholds(move=math.inf, look_alike=paper.delete, merge=paper.merge)
    work.merge(centres, matches, PLAIN_MEANS)
    return replace(calibration, evidence=[*calibration.evidence, rivals])
