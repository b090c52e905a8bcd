"""Error rates under resampling of identities. Pairs that share a person are not independent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from facewright.arrays import FloatArray, IntArray
from facewright.evaluation.result import Estimate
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


def identity_draws(people: int, resamples: int, data: str) -> Iterator[IntArray]:
    """Yield how often each person is drawn in each resample, from the data's fingerprint alone."""
    random = np.random.default_rng(int(data, 16))
    for _ in range(resamples):
        yield np.bincount(random.integers(max(people, 1), size=people), minlength=people)


def effective_people(trials_per_person: ArrayLike) -> float:
    """Count people by Kish's formula: a few who hold most of the trials count as only a few."""
    trials = np.asarray(trials_per_person, np.float64)
    return float(trials.sum() ** 2 / max(trials @ trials, 1e-300))


def spread_estimate(
    value: float, replicates: ArrayLike, people: float, confidence: float, bounds: Sequence[float]
) -> Estimate:
    """Put a percentile interval, widened for few people, around a figure within `bounds`."""
    replicates = np.asarray(replicates, np.float32)
    low, high = bounds
    if people > 1 and len(found := replicates[~np.isnan(replicates)]):
        z = critical_value((1 - confidence) / 2, max(people, 2))
        low, high = np.sort(found)[np.rint(ndtr([-z, z]) * (len(found) - 1)).astype(int)].tolist()
    return Estimate(
        float(value), min(low, float(value)), max(high, float(value)), people, replicates
    )


def rate_estimate(
    rate: float, replicates: ArrayLike, people: float, trials: float, confidence: float
) -> Estimate:
    """Put an interval around a share of so many independent `trials`.

    No resample shows an error that the set lacks, so alone they would call a clean score certain.
    Wilson's interval over the trials is the least uncertainty.
    """
    found = spread_estimate(rate, replicates, people, confidence, (0.0, 1.0))
    z = critical_value((1 - confidence) / 2, max(people, 2))
    centre = rate * trials + z**2 / 2
    half = z * np.sqrt(rate * (1 - rate) * trials + z**2 / 4)
    low, high = (np.array([centre - half, centre + half]) / (trials + z**2)).clip(0, 1).tolist()
    return replace(found, low=min(found.low, low), high=max(found.high, high))
