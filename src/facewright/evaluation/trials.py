"""The share of genuine trials accepted at a rate of false accepts, in pairs and searches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.evaluation.bootstrap import effective_people, identity_draws, rate_estimate
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.rates import allowed_errors, curve_rates, rate_key, supported_rates
from facewright.evaluation.result import TOO_FEW, Curve, Estimate, Unmeasured
from facewright.similarity.blocks import BLOCK, spans

Rows = NDArray[np.signedinteger]
Estimates = dict[str, Estimate | Unmeasured]
_TIER = 8192
_THINNING = 7


@dataclass(frozen=True, eq=False)
class Resampling:
    """The resamples of a test set's people, which are the same for every model."""

    people: IntArray
    """The person of each photo or template."""
    data: str
    config: EvaluateConfig

    @cached_property
    def _drawn(self) -> list[NDArray[np.uint8]]:
        count = int(self.people.max(initial=-1)) + 1
        return [x.astype(np.uint8) for x in identity_draws(count, self.config.resamples, self.data)]

    def draws(self) -> Iterator[IntArray]:
        """Yield how often each person is drawn."""
        return (drawn.astype(np.int64) for drawn in self._drawn)

    def estimate(self, rate: float, replicates: NDArray[np.float64], rows: Rows) -> Estimate:
        """Put an interval around a share of trials, each by the person of one of these rows."""
        people = effective_people(np.bincount(self.people[rows]))
        return rate_estimate(rate, replicates, people, len(rows), self.config.confidence)


class Trials(NamedTuple):
    """Genuine and impostor trials together."""

    scores: FloatArray
    """Minus infinity for a trial that lacked a face."""
    rows: Rows
    """(1 or 2, trials): the photos or templates whose people decide a trial's weight."""
    same: BoolArray


class Accepted(NamedTuple):
    """What was measured at each rate that the trials support."""

    rates: list[float]
    thresholds: list[float]
    shares: list[float]
    replicates: NDArray[np.float64]
    """(rates, resamples)."""
    curve: Curve


def pair_cosines(embeddings: Embeddings, pairs: Rows) -> FloatArray:
    """Score (2, pairs) rows, with minus infinity where either vector is zero."""
    scores = np.empty(pairs.shape[1], np.float32)
    for span in spans(0, len(scores), BLOCK):
        scores[span] = np.vecdot(*embeddings[pairs[:, span]])
    scores[(np.count_nonzero(embeddings, axis=1) == 0)[pairs].any(axis=0)] = -np.inf
    return scores


def _sample(trials: Trials, ascending: FloatArray) -> tuple[IntArray, IntArray]:
    """Give impostors from the highest down, ever more thinly, and how many each stands for."""
    scores, count = trials.scores, len(ascending)
    rows, strides, stride, ceiling = [], [], 1, np.float32(np.inf)
    while True:
        seen, last = scores[::stride], count <= stride * _TIER
        floor = ceiling if last else ascending[-stride * _TIER]
        found = stride * np.flatnonzero(seen <= ceiling if last else seen > floor)
        rows.append(found[(scores[found] <= ceiling) & ~trials.same[found]])
        strides.append(np.full(len(rows[-1]), stride))
        if last:
            order = np.argsort(-scores[np.concatenate(rows)], kind="stable")
            return np.concatenate(rows)[order], np.concatenate(strides)[order]
        ceiling, stride = floor, min(stride * _THINNING, -(-count // _TIER))


def _replicates(
    trials: Trials, ascending: FloatArray, rates: list[float], by: Resampling
) -> NDArray[np.float64]:
    """Measure each resample at its own thresholds."""
    genuine = np.flatnonzero(trials.same)
    genuine = genuine[np.argsort(trials.scores[genuine], kind="stable")]
    sampled, stands_for = _sample(trials, ascending)
    owners, sides = by.people[trials.rows[0, genuine]], by.people[trials.rows[:, sampled]].copy()
    refused = np.searchsorted(trials.scores[genuine], trials.scores[sampled], side="right")
    replicates = np.full((len(rates), by.config.resamples), np.nan)
    for column, drawn in enumerate(by.draws()):
        copies = stands_for
        for side in sides:
            copies = copies * drawn.take(side)
        above, below = copies.cumsum(), np.append(0, drawn.take(owners).cumsum())
        if above[-1:].any() and below[-1]:
            allowed = [allowed_errors(rate, int(above[-1])) for rate in rates]
            at = np.searchsorted(above, allowed, side="right")
            replicates[:, column] = 1 - below[refused[at]] / below[-1]
    return replicates


def accepted(trials: Trials, by: Resampling) -> Accepted:
    """Measure at each power of ten that allows a false accept. A tie is refused."""
    mates, ascending = np.sort(trials.scores[trials.same]), trials.scores[~trials.same]
    ascending.sort()
    count = len(ascending)
    rates = supported_rates(count) if len(mates) else []
    if not rates:
        return Accepted([], [], [], np.empty((0, by.config.resamples)), Curve([], []))
    points = curve_rates(count)
    thresholds = ascending[[-1 - allowed_errors(rate, count) for rate in rates + points]]
    above = len(mates) - np.searchsorted(mates, thresholds, side="right")
    shares, cut = (above / len(mates)).tolist(), len(rates)
    replicates = _replicates(trials, ascending, rates, by)
    # Where nearly every impostor trial lacked a face, any cosine passes.
    finite = np.maximum(thresholds[:cut], -1).tolist()
    return Accepted(rates, finite, shares[:cut], replicates, Curve(points, shares[cut:]))


def rate_estimates(
    name: str, found: Sequence[Accepted], rows: Rows, by: Resampling, powers: int
) -> Estimates:
    """Average measurements, and mark the rest of so many powers of ten as unsupported."""
    estimates: Estimates = {f"{name}/1e-{power + 1}": TOO_FEW for power in range(powers)}
    for at, rate in enumerate(found[0].rates[: min(len(one.rates) for one in found)]):
        share = float(np.mean([one.shares[at] for one in found]))
        replicates = np.mean([one.replicates[at] for one in found], axis=0)
        estimates[f"{name}/{rate_key(rate)}"] = by.estimate(share, replicates, rows)
    return estimates


class Scored(NamedTuple):
    """A part of a `Result`."""

    estimates: Estimates
    figures: dict[str, float]
    curves: dict[str, Curve]


def verify(scores: FloatArray, pairs: Rows, same: BoolArray, by: Resampling, powers: int) -> Scored:
    """Give the TAR at each FAR of listed pairs."""
    mated = np.flatnonzero(same)
    found = accepted(Trials(scores, pairs, same), by)
    figures: dict[str, float] = {
        "genuine_pairs": len(mated),
        "impostor_pairs": len(same) - len(mated),
        "failed_pairs": int(np.count_nonzero(scores == -np.inf)),
    }
    for rate, threshold in zip(found.rates, found.thresholds, strict=True):
        figures[f"threshold/{rate_key(rate)}"] = threshold
    curves = {"roc": found.curve, "det": Curve(found.curve.x, [1 - y for y in found.curve.y])}
    estimates = rate_estimates("tar_at_far", [found], pairs[0, mated], by, powers)
    return Scored(estimates, figures, curves if found.rates else {})
