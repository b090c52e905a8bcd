"""Intervals from resampling identities. Pairs that share a person are not independent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from facewright.arrays import FloatArray, IntArray
from facewright.evaluation.pair_scores import PairScores
from facewright.evaluation.resampling import Resampled
from facewright.evaluation.result import Estimate

_DRAWS_PER_BATCH, _RESAMPLES_PER_BATCH = 1 << 23, 500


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


def draw_batches(people: int, resamples: int, data: str) -> Iterator[FloatArray]:
    """Yield the resamples as (people, some) multiplicities, few enough to hold."""
    draws = identity_draws(people, resamples, data)
    size = min(_DRAWS_PER_BATCH // (people + 1) + 1, _RESAMPLES_PER_BATCH)
    while batch := list(islice(draws, size)):
        yield np.ascontiguousarray(np.array(batch, np.float32).T)


def resampled_fnmr(
    pairs: PairScores, rates: Sequence[float], weights: FloatArray, resamples: int, seed: int
) -> NDArray[np.float64]:
    """Give the (resamples, rates) FNMR, at each resample's own thresholds.

    `weights` gives the weight of each genuine pair of each person, zero for one who has none.
    The draws depend only on the seed and the identities, so two models' rows are paired. A draw
    without both kinds of pair is left out.
    """
    batches = (Resampled(pairs, x) for x in draw_batches(len(weights), resamples, f"{seed:x}"))
    fnmr = np.hstack([batch.fnmr(batch.thresholds(rates), weights) for batch in batches]).T
    return np.asarray(fnmr[~np.isnan(fnmr).any(axis=1)])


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
