"""What is kept of the impostor scores as their blocks stream past."""

from typing import NamedTuple

import numpy as np

from facewright.arrays import FloatArray, IntArray
from facewright.similarity.blocks import Block

_SCORES_PER_SORT = 1 << 21
_PAIRS_PER_TIER = 8192
_THINNING = 7
"""Odd, so that a stride over a block visits all of its columns."""


class RankCounter:
    """Counts the impostor scores at or above each genuine score, exactly up to `limit`.

    A genuine pair is accepted at a rate if no more impostors reach its score than the rate allows.
    So the error rates need only these counts, and no impostor score has to be kept.
    """

    def __init__(self, genuine_ascending: FloatArray, limit: int) -> None:
        self._genuine, self._limit = genuine_ascending, limit
        self._counts = np.where(np.isfinite(genuine_ascending), 0, limit + 1)
        self._settled = int(np.count_nonzero(self._counts))
        self._pending: list[FloatArray] = []
        self._pending_size = 0

    def add(self, scores: FloatArray) -> None:
        """Take in a block of impostor scores."""
        if self._settled == len(self._genuine):
            return
        # Several times faster than indexing with the mask, which branches on every element.
        tail = np.compress(scores.ravel() >= self._genuine[self._settled], scores.ravel())
        self._pending.append(tail)
        self._pending_size += len(tail)
        if self._pending_size >= max(_SCORES_PER_SORT, 4 * len(self._genuine)):
            self.counts()

    def counts(self) -> IntArray:
        """Give the counts so far. One that has passed the limit has stopped growing."""
        if self._pending:
            tail = np.concatenate(self._pending)
            tail.sort()
            below = np.searchsorted(tail, self._genuine[self._settled :])
            self._counts[self._settled :] += len(tail) - below
            self._settled = int(np.count_nonzero(self._counts > self._limit))
            self._pending, self._pending_size = [], 0
        return self._counts


class ImpostorSample(NamedTuple):
    """Impostor pairs from the highest score down: all of the first, then ever fewer."""

    scores: FloatArray
    first: IntArray
    second: IntArray
    stands_for: IntArray
    """How many pairs each one represents."""


class _Tier:
    """The highest-scoring of every `stride`-th pair."""

    def __init__(self, stride: int) -> None:
        self.stride, self._offset = stride, 0
        self.floor = np.float32(-np.inf)
        self.scores = np.empty(0, np.float32)
        self.faces = np.empty((2, 0), np.int64)

    def add(self, block: Block) -> None:
        seen = block.scores.ravel()[self._offset :: self.stride]
        found = np.flatnonzero(seen > self.floor)
        found = found[_highest(seen[found])]
        rows, columns = np.divmod(self._offset + found * self.stride, block.scores.shape[1])
        self._offset = (self._offset - block.scores.size) % self.stride
        scores = np.concatenate([self.scores, seen[found]])
        faces = np.hstack([self.faces, [rows + block.rows.start, columns + block.columns.start]])
        keep = _highest(scores)
        self.scores, self.faces = scores[keep], faces[:, keep]
        if len(keep) == _PAIRS_PER_TIER:
            self.floor = self.scores.min()


def _highest(scores: FloatArray) -> IntArray:
    if len(scores) <= _PAIRS_PER_TIER:
        return np.arange(len(scores))
    return np.argpartition(scores, -_PAIRS_PER_TIER)[-_PAIRS_PER_TIER:]


class ImpostorSampler:
    """Samples pairs with a density that falls with their rank, for resampling at any rate."""

    def __init__(self, pairs: int) -> None:
        self._tiers = [_Tier(1)]
        while pairs // self._tiers[-1].stride >= _PAIRS_PER_TIER:
            self._tiers.append(_Tier(self._tiers[-1].stride * _THINNING))

    def add(self, block: Block) -> None:
        """Take in a block of impostor scores. Entries of minus infinity are not pairs."""
        for tier in self._tiers:
            tier.add(block)

    def sample(self, people: IntArray) -> ImpostorSample:
        """Join the tiers, each from where the last one ends. `people` gives each face's person."""
        scores, faces, strides = [], [], []
        ceiling = np.float32(np.inf)
        for tier in self._tiers:
            floor = np.float32(-np.inf) if tier is self._tiers[-1] else min(tier.floor, ceiling)
            keep = np.flatnonzero((tier.scores > floor) & (tier.scores <= ceiling))
            keep = keep[np.argsort(-tier.scores[keep], kind="stable")]
            scores.append(tier.scores[keep])
            faces.append(tier.faces[:, keep])
            strides.append(np.full(len(keep), tier.stride, np.int64))
            ceiling = floor
        first, second = people[np.hstack(faces)]
        return ImpostorSample(np.concatenate(scores), first, second, np.concatenate(strides))
