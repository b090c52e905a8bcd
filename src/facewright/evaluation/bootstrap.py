"""Error rates under resampling of identities. Pairs that share a person are not independent."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from facewright.arrays import FloatArray
from facewright.evaluation.scoring import PairScores


def resampled_fnmr(
    pairs: PairScores, rates: Sequence[float], weights: FloatArray, resamples: int, seed: int
) -> NDArray[np.float64]:
    """Give the FNMR of each resample at each FMR, at the resample's own thresholds.

    `weights` gives the weight of each genuine pair of each person, zero for one who has none.
    The draws depend only on the seed and the identities, so two models' rows are paired. A draw
    without both kinds of pair is drawn again; the set itself must have both.
    """
    random = np.random.default_rng(seed)
    faces, impostors = pairs.faces_per_person.astype(np.float64), pairs.impostors
    thresholds = np.append(impostors.scores, np.float32(-np.inf))
    fnmr: list[NDArray[np.float64]] = []
    while len(fnmr) < resamples:
        drawn = np.bincount(random.integers(len(faces), size=len(faces)), minlength=len(faces))
        # Two copies of one person are not each other's impostors.
        impostor_pairs = ((drawn @ faces) ** 2 - drawn**2 @ faces**2) / 2
        if not impostor_pairs or not drawn @ weights:
            continue
        copies = drawn.take(impostors.first) * drawn.take(impostors.second) * impostors.stands_for
        allowed = np.multiply(rates, impostor_pairs)
        at = np.searchsorted(copies.cumsum(), allowed, side="right")
        refused = np.searchsorted(pairs.genuine, thresholds[at], side="right")
        fnmr.append(pairs.share_refused(refused, (drawn * weights).astype(np.float32)))
    return np.array(fnmr)


def critical_value(tail: float, people: float) -> float:
    """Give how many bootstrap standard errors leave `tail` on one side, for over one person.

    A bootstrap of few people understates the spread, and its estimate of it is itself uncertain.
    """
    return float(stdtrit(people - 1, 1 - tail) * np.sqrt(people / (people - 1)))
