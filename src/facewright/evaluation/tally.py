"""One subset's share of the pass over all pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.evaluation.bootstrap import effective_people
from facewright.evaluation.impostors import Highest, ImpostorSampler, PeopleAt, RankCounter
from facewright.evaluation.pair_scores import HIGHEST_FMR, Census, PairScores
from facewright.evaluation.rates import allowed_errors, supported_rates
from facewright.evaluation.subsets import Subset

_MOST_HIGHEST = 1_000_000
_SCORES_PER_SORT = 1 << 20
_PILOT_FACES = 768
_PAIRS_WITHOUT_PILOT = 1_000_000


class Genuine(NamedTuple):
    """The genuine pairs by rising score, and their faces."""

    scores: FloatArray
    first: IntArray
    second: IntArray


class Tally:
    """Takes in a subset's impostor scores above a floor, which no threshold may lie under.

    The floor is guessed from a sample, and checked afterwards: it affects only the speed.
    """

    def __init__(self, subset: Subset, people: IntArray, genuine: Genuine) -> None:
        self.subset, self._people, self._count = subset, people, int(people.max(initial=-1)) + 1
        inside = subset.table[subset.kinds[genuine.first], subset.kinds[genuine.second]]
        self.genuine, self._owners = genuine.scores[inside], people[genuine.first[inside]]
        self._census = Census.of(subset, people, self._count)
        self._per_person = self._census.impostors_per_person()
        self._pairs = round(self._per_person.sum() / 2)
        self._limit = allowed_errors(HIGHEST_FMR, self._pairs)
        # Resampling moves a threshold further where there are few people.
        self._depth = HIGHEST_FMR * (1.1 + 3 / max(effective_people(self._per_person), 1) ** 0.5)
        # Enough to hold any false match of a group at the whole set's thresholds.
        sizes = np.bincount(people)
        everyone = (len(people) ** 2 - int(sizes @ sizes)) // 2
        allowed = (allowed_errors(rate, everyone) for rate in supported_rates(everyone))
        most = max((count for count in allowed if count < _MOST_HIGHEST), default=0)
        self._keep = most + 1 if subset.group_of or subset.table.all() else 0

    def guess_floor(self, embeddings: Embeddings, present: BoolArray) -> np.float32:
        """Give a score that somewhat more pairs exceed than the highest FMR allows."""
        if self._pairs <= _PAIRS_WITHOUT_PILOT:
            return np.float32(-np.inf)
        paired = np.asarray(self.subset.table.any(axis=1))
        faces = np.flatnonzero(paired[self.subset.kinds] & present)
        if not len(faces):
            return np.float32(-np.inf)
        rows, columns = np.random.default_rng(0).choice(faces, (2, _PILOT_FACES))
        paired = self.subset.matrix(rows, columns)
        paired &= self._people[rows, None] != self._people[columns]
        scores = np.compress(paired.ravel(), embeddings[rows] @ embeddings[columns].T)
        place = int(len(scores) * (1 - self._depth / present.mean() ** 2))
        if place <= 0:
            return np.float32(-np.inf)
        return np.float32(np.nextafter(np.partition(scores, place)[place], np.float32(-np.inf)))

    def start(self, floor: np.float32) -> None:
        """Begin, or begin again."""
        self.floor, self._above_floor = floor, 0
        self._counter, self._highest = RankCounter(self.genuine, self._limit), Highest(self._keep)
        self.sampler = ImpostorSampler(self._pairs, floor)

    def add_ascending(self, scores: FloatArray) -> None:
        """Take in all of some blocks' scores above the floor, and any others, sorted."""
        self._above_floor += len(scores) - int(np.searchsorted(scores, self.floor, "right"))
        self._counter.add_ascending(scores)
        self._highest.add_ascending(scores)

    @property
    def floor_was_too_high(self) -> bool:
        return bool(self.floor > -np.inf and self._above_floor <= self._limit)

    def finish(self) -> PairScores:
        return PairScores(
            census=self._census,
            genuine=self.genuine,
            owners=self._owners,
            pairs_per_person=np.bincount(self._owners, minlength=self._count),
            outranked_by=np.minimum(self._counter.counts(), self._limit + 1),
            impostor_pairs=self._pairs,
            impostors=self.sampler.sample(),
            highest=self._highest.descending(),
        )


class Pool:
    """Gathers scores that belong to all of some subsets, so that they are sorted only once."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self.tallies, self._held = tallies, 0
        self._parts: list[FloatArray] = []
        self._size = max([_SCORES_PER_SORT, *(4 * len(tally.genuine) for tally in tallies)])

    def add(self, scores: FloatArray, people_at: PeopleAt) -> None:
        """Take in a block's high scores."""
        for tally in self.tallies:
            tally.sampler.add(scores, people_at)
        self._parts.append(scores)
        self._held += len(scores)
        if self._held >= self._size:
            self.flush()

    def flush(self) -> None:
        """Hand over what has gathered."""
        if self._held:
            scores = np.concatenate(self._parts)
            scores.sort()
            for tally in self.tallies:
                tally.add_ascending(scores)
        self._parts, self._held = [], 0
