"""Open-set search of galleries: rank-k, the CMC curve, and TPIR at FPIR."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from facewright.arrays import FloatArray, IntArray
from facewright.evaluation.result import TOO_FEW, Curve
from facewright.evaluation.trials import Resampling, Scored, Trials, accepted, rate_estimates
from facewright.similarity.blocks import spans

Compare = Callable[[IntArray, IntArray], FloatArray]
"""Gives a new table of the scores of some templates against others."""
RANKS = (1, 5, 10, 20)
_CURVE_RANKS = 100
_POWERS = 3
_PROBES_PER_BLOCK = 256


class Search(NamedTuple):
    """Probes against one gallery."""

    mated: IntArray
    """The probes whose person is in the gallery."""
    ranks: FloatArray
    """Of their mates, behind any stranger that ties. Infinite where either failed to enrol."""
    trials: Trials
    """A mated probe's score at rank 1, or else minus infinity; any other probe's highest."""


def search(compare: Compare, probes: IntArray, gallery: IntArray, people: IntArray) -> Search:
    """Rank the gallery for each probe. A person's best template stands for them."""
    best, rival = np.empty((2, len(probes)), np.float32)
    ranks = np.empty(len(probes), np.float32)
    for rows in spans(0, len(probes), _PROBES_PER_BLOCK):
        own, block = people[gallery, None] == people[probes[rows]], compare(gallery, probes[rows])
        best[rows] = block.max(axis=0, where=own, initial=-np.inf)
        block[own] = -np.inf
        rival[rows] = block.max(axis=0, initial=-np.inf)
        ranks[rows] = 1 + (block >= best[rows]).sum(axis=0, dtype=np.int32)
    ranks[best == -np.inf] = np.inf
    mated = np.isin(people[probes], people[gallery])
    scores = np.where(mated, np.where(ranks == 1, best, -np.inf), rival)
    return Search(probes[mated], ranks[mated], Trials(scores, probes[None], mated))


def _rank_replicates(searches: Sequence[Search], by: Resampling) -> FloatArray:
    limits, count = (*RANKS, np.inf), int(by.people.max()) + 1
    per_person = np.array(
        [
            [np.bincount(by.people[one.mated], one.ranks <= limit, count) for limit in limits]
            for one in searches
        ]
    )
    found = np.array([per_person @ drawn.astype(np.float64) for drawn in by.draws()])
    with np.errstate(invalid="ignore"):
        return np.asarray((found[..., : len(RANKS)] / found[..., -1:]).mean(axis=1).T)


def identify(searches: Sequence[Search], by: Resampling) -> Scored:
    """Average over the galleries. The probes' people are resampled; a gallery stays as it is."""
    mated = np.concatenate([one.mated for one in searches])
    found = [accepted(one.trials, by) for one in searches]
    estimates = rate_estimates("tpir_at_fpir", found, mated, by, _POWERS)
    estimates |= {f"rank/{rank}": TOO_FEW for rank in RANKS}
    figures: dict[str, float] = {
        "mated_searches": len(mated),
        "non_mated_searches": sum(len(one.trials.same) for one in searches) - len(mated),
    }
    curves = {}
    if all(len(one.mated) for one in searches):
        ranks = np.arange(1, _CURVE_RANKS + 1)
        cmc = np.mean([(one.ranks <= ranks[:, None]).mean(axis=1) for one in searches], axis=0)
        curves["cmc"] = Curve(ranks.astype(float).tolist(), cmc.tolist())
        for rank, replicates in zip(RANKS, _rank_replicates(searches, by), strict=True):
            estimates[f"rank/{rank}"] = by.estimate(cmc[rank - 1], replicates, mated)
    if points := min((one.curve.x for one in found), key=len):
        tpir = np.mean([one.curve.y[-len(points) :] for one in found], axis=0)
        curves["tpir"] = Curve(points, tpir.tolist())
    return Scored(estimates, figures, curves)
