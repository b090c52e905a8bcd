"""Robust summaries of score distributions, from which thresholds are read."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from facewright.arrays import FloatArray

_QUARTILE = 0.6745  # of a standard normal
_QUARTILES = [0.25, 0.5, 0.75]
_NARROWEST = 1e-3
_MOST_NOISE = 0.95
_ALMOST_ONE = 1 - 1e-6
_BINS = 60


def histogram(series: dict[str, FloatArray], marks: dict[str, float]) -> dict[str, Any]:
    """Count the finite scores of each series, in shared bins that also span the marks."""
    finite = {name: scores[np.isfinite(scores)] for name, scores in series.items()}
    edges = np.histogram_bin_edges(np.concatenate([*finite.values(), [*marks.values()]]), _BINS)
    counts = {name: np.histogram(scores, edges)[0].tolist() for name, scores in finite.items()}
    return {"edges": edges.tolist(), "series": counts, "marks": marks}


def _fisher(scores: FloatArray) -> FloatArray:
    return np.asarray(np.arctanh(np.clip(scores, -_ALMOST_ONE, _ALMOST_ONE)), np.float32)


class Spread(NamedTuple):
    """The middle and standard deviation of cosines, on Fisher's scale.

    On that scale scores are close to normal whether a teacher's crowd under 1 or lie around 0.
    Both come from quartiles, so that mislabelled faces in the tails do not move them.
    """

    middle: float
    width: float

    @classmethod
    def of(cls, scores: FloatArray) -> Self:
        """Summarise a sample."""
        return cls.of_quartiles(np.quantile(scores, _QUARTILES))

    @classmethod
    def of_quartiles(cls, quartiles: FloatArray) -> Self:
        """Summarise a distribution by its three quartiles."""
        low, middle, high = _fisher(quartiles).tolist()
        return cls(middle, max((high - low) / (2 * _QUARTILE), _NARROWEST))

    def at(self, deviations: float) -> float:
        """Give the score that lies so many standard deviations above the middle."""
        return float(np.tanh(self.middle + deviations * self.width))


class Mixture(NamedTuple):
    """Scores within labels, taken apart into those of the right person and those of strangers."""

    strangers: Spread
    same: Spread
    noise: float
    """The share of the scores within labels that are strangers'."""

    @classmethod
    def unmix(cls, within: FloatArray, across: FloatArray) -> Self:
        """Subtract from the scores within labels the strangers' share, shaped like `across`."""
        within, across = np.sort(within), np.sort(across)
        # Half of the strangers score under their median, and next to nobody else does.
        noise = min(2 * float(np.mean(within < np.median(across))), _MOST_NOISE)
        under = np.arange(1, len(within) + 1) / len(within)
        same_under = (under - noise * np.searchsorted(across, within) / len(across)) / (1 - noise)
        # Read from the top, where strangers are few and their sampling error is small.
        above = np.searchsorted(np.minimum.accumulate(same_under[::-1])[::-1], _QUARTILES)
        return cls(Spread.of(across), Spread.of_quartiles(within[above]), noise)

    @property
    def separation(self) -> float:
        """Count the standard deviations from either middle to the point equally far from both."""
        return (self.same.middle - self.strangers.middle) / (self.same.width + self.strangers.width)

    def boundary(self, odds: float = 1.0) -> float:
        """Give the score with the fewest errors, if a stranger weighs `odds` times as much."""
        shift = math.log(odds) / (2 * self.separation)
        return self.strangers.at(self.separation + shift)
