"""What is kept of the impostor scores as their blocks stream past."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from facewright.arrays import FloatArray, IntArray

_PAIRS_PER_TIER = 4096
_THINNING = 7

PeopleAt = Callable[[IntArray], IntArray]
"""Gives the (2, pairs) people behind some places in an array of scores."""


class RankCounter:
    """Counts the impostor scores at or above each genuine score, exactly up to `limit`.

    A genuine pair is accepted at a rate if no more impostors reach its score than the rate allows.
    So the error rates need only these counts, and no impostor score has to be kept.
    """

    def __init__(self, genuine_ascending: FloatArray, limit: int) -> None:
        self._genuine, self._limit = genuine_ascending, limit
        self._counts = np.where(np.isfinite(genuine_ascending), 0, limit + 1)
        self._settled = int(np.count_nonzero(self._counts))

    def add(self, scores: FloatArray) -> None:
        """Take in a block of impostor scores."""
        if self._settled < len(self._genuine):
            # Several times faster than indexing with the mask, which branches on every element.
            flat = scores.ravel()
            self.add_ascending(np.sort(np.compress(flat >= self._genuine[self._settled], flat)))

    def add_ascending(self, scores: FloatArray) -> None:
        """Take in sorted scores, from which the low ones may be gone."""
        if len(scores):
            reached = slice(self._settled, np.searchsorted(self._genuine, scores[-1], "right"))
            self._counts[reached] += len(scores) - np.searchsorted(scores, self._genuine[reached])
            self._settled += int(np.count_nonzero(self._counts[reached] > self._limit))

    def counts(self) -> IntArray:
        """Give the counts so far. One that has passed the limit has stopped growing."""
        return self._counts


class Highest:
    """Keeps the `size` highest scores."""

    def __init__(self, size: int) -> None:
        self._size, self._held = size, 0
        self._floor = np.float32(-np.inf if size else np.inf)
        self._parts = [np.empty(0, np.float32)]

    def add_ascending(self, scores: FloatArray) -> None:
        """Take in some sorted scores."""
        self._parts.append(scores[np.searchsorted(scores, self._floor, "right") :].copy())
        self._held += len(self._parts[-1])
        if self._held > 2 * self._size:
            kept = np.partition(np.concatenate(self._parts), -self._size)[-self._size :].copy()
            self._parts, self._held, self._floor = [kept], self._size, kept[0]

    def descending(self) -> FloatArray:
        """Give them, with minus infinity in the place of those that never came."""
        padded = np.concatenate([*self._parts, np.full(self._size, -np.inf, np.float32)])
        return np.sort(padded)[::-1][: self._size].copy()


class ImpostorSample(NamedTuple):
    """Impostor pairs from the highest score down: all of the first, then ever fewer."""

    scores: FloatArray
    first: IntArray
    second: IntArray
    stands_for: IntArray
    """How many pairs each one represents."""


class _Tier:
    """The highest-scoring of every `stride`-th pair."""

    def __init__(self, stride: int, floor: np.float32) -> None:
        self.stride, self.floor, self._offset, self._held = stride, floor, 0, 0
        self._scores, self._people = [np.empty(0, np.float32)], [np.empty((2, 0), np.int64)]

    def add(self, scores: FloatArray, people_at: PeopleAt) -> None:
        offset, self._offset = self._offset, (self._offset - len(scores)) % self.stride
        seen = scores[offset :: self.stride]
        if len(found := (seen > self.floor).nonzero()[0]):
            if len(found) > _PAIRS_PER_TIER:
                found = found[_highest(seen[found])]
            self._scores.append(seen[found])
            self._people.append(people_at(offset + found * self.stride))
            self._held += len(found)
            if self._held >= 2 * _PAIRS_PER_TIER:
                self.kept()

    def kept(self) -> tuple[FloatArray, IntArray]:
        scores, people = np.concatenate(self._scores), np.hstack(self._people)
        if len(scores) >= _PAIRS_PER_TIER:
            keep = _highest(scores)
            scores, people, self.floor = scores[keep], people[:, keep], scores[keep[0]]
        self._scores, self._people, self._held = [scores], [people], len(scores)
        return scores, people


def _highest(scores: FloatArray) -> IntArray:
    return np.argpartition(scores, -_PAIRS_PER_TIER)[-_PAIRS_PER_TIER:]


class ImpostorSampler:
    """Samples pairs with a density that falls with their rank, for resampling at any rate."""

    def __init__(self, pairs: int, floor: np.float32) -> None:
        """Expect at most `pairs` scores, and ignore those that are not above `floor`."""
        self._floor, self._tiers = floor, [_Tier(1, floor)]
        while pairs // self._tiers[-1].stride >= _PAIRS_PER_TIER:
            self._tiers.append(_Tier(self._tiers[-1].stride * _THINNING, floor))

    def add(self, scores: FloatArray, people_at: PeopleAt) -> None:
        """Take in some impostor scores."""
        for tier in self._tiers:
            tier.add(scores, people_at)

    def sample(self) -> ImpostorSample:
        """Join the tiers, each from where the last one ends."""
        scores, people, strides = [], [], []
        ceiling = np.float32(np.inf)
        for tier in self._tiers:
            held, of = tier.kept()
            floor = self._floor if tier is self._tiers[-1] else min(tier.floor, ceiling)
            keep = np.flatnonzero((held > floor) & (held <= ceiling))
            keep = keep[np.argsort(-held[keep], kind="stable")]
            scores.append(held[keep])
            people.append(of[:, keep])
            strides.append(np.full(len(keep), tier.stride, np.int64))
            ceiling = floor
        first, second = np.hstack(people)
        return ImpostorSample(np.concatenate(scores), first, second, np.concatenate(strides))
