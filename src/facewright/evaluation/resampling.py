"""A subset's error rates in many resamples of the identities at once."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from facewright.arrays import FloatArray, IntArray
from facewright.evaluation.pair_scores import PairScores

Table = NDArray[np.float64]
"""(rates, resamples)."""

_RUN = 32
_RUNS_PER_STEP = 4


def _runs(values: IntArray) -> IntArray:
    """Cut into rows of `_RUN`, padded with at least one zero."""
    return np.append(values, np.zeros(_RUN - len(values) % _RUN, np.int64)).reshape(-1, _RUN)


def _before(sums: FloatArray) -> Table:
    """Give the total of the rows before each row."""
    totals = np.zeros(sums.shape)
    totals[1:] = sums[:-1]
    for last, row in pairwise(totals):  # NumPy's cumsum down the rows is several times slower
        row += last
    return totals


def _ratio(counts: Table, totals: NDArray[np.floating]) -> Table:
    return np.minimum(counts / np.where(totals > 0, totals, np.nan), 1)


class Resampled:
    """Sums runs of pairs for all resamples, and then looks only into the run that matters."""

    def __init__(self, pairs: PairScores, drawn: FloatArray) -> None:
        self._pairs, self._drawn, self._columns = pairs, drawn, np.arange(drawn.shape[1])
        self._first, self._second, self._weights = map(_runs, pairs.impostors[1:])
        self._impostor_pairs = pairs.census.impostor_pairs(drawn)

    @cached_property
    def _matches_before(self) -> Table:
        sums = np.empty((len(self._first), len(self._columns)), np.float32)
        weights = self._weights.astype(np.float32)[:, None]
        for at in range(0, len(sums), _RUNS_PER_STEP):
            step = slice(at, at + _RUNS_PER_STEP)
            copies = self._drawn[self._first[step]]
            copies *= self._drawn[self._second[step]]
            sums[step] = (weights[step] @ copies)[:, 0]
        return _before(sums)

    def _copies(self, runs: IntArray) -> Table:
        """Give (rates, resamples, run) false matches, for a run in each rate and resample."""
        columns = self._columns[:, None]
        first, second = (self._drawn[of[runs], columns] for of in (self._first, self._second))
        return np.asarray(first * second * self._weights[runs], np.float64)

    def thresholds(self, rates: Sequence[float]) -> FloatArray:
        """Give each resample's own threshold at each FMR; NaN where it has no impostor pair."""
        allowed, before = np.outer(rates, self._impostor_pairs), self._matches_before
        runs = np.array([(before <= most).sum(axis=0) - 1 for most in allowed])
        left = allowed - before[runs, self._columns]
        places = runs * _RUN + (self._copies(runs).cumsum(axis=2) <= left[..., None]).sum(axis=2)
        scores = np.append(self._pairs.impostors.scores, np.float32(-np.inf))
        return np.where(self._impostor_pairs > 0, scores.take(places, mode="clip"), np.nan)

    def fmr(self, thresholds: FloatArray) -> Table:
        """Give the share of each resample's impostor pairs above its thresholds."""
        runs, rest = np.divmod(np.searchsorted(-self._pairs.impostors.scores, -thresholds), _RUN)
        inside = (self._copies(runs) * (np.arange(_RUN) < rest[..., None])).sum(axis=2)
        counts = self._matches_before[runs, self._columns] + inside
        return _ratio(np.where(np.isnan(thresholds), np.nan, counts), self._impostor_pairs)

    def fnmr(self, thresholds: FloatArray, weights: FloatArray | None = None) -> Table:
        """Give the share of genuine pairs refused. `weights` is that of each person's pairs."""
        pairs, known = self._pairs, ~np.isnan(thresholds)
        drawn = self._drawn if weights is None else self._drawn * weights[:, None]
        refused = np.searchsorted(pairs.genuine, thresholds, side="right") * known
        # The resamples stop at few distinct places, so the pairs between two are summed together.
        stops, places = np.unique(np.append(refused, 0), return_inverse=True)
        entries = np.ones(stops[-1], np.float32), pairs.owners[: stops[-1]]
        between = csr_array((*entries, np.append(stops, stops[-1])), (len(stops), len(drawn)))
        counts = _before(between @ drawn)[places[:-1].reshape(refused.shape), self._columns]
        totals = pairs.pairs_per_person.astype(np.float32) @ drawn
        return _ratio(np.where(known, counts, np.nan), totals)
