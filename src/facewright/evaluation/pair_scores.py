"""What one pass keeps of a subset's pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from facewright.arrays import FloatArray, IntArray
from facewright.evaluation.impostors import ImpostorSample
from facewright.evaluation.rates import allowed_errors
from facewright.evaluation.subsets import Subset

HIGHEST_FMR = 0.1


@dataclass(frozen=True, eq=False)
class Census:
    """Counts a subset's impostor pairs without visiting them."""

    faces: csr_array
    """(kinds, people): how many faces of each kind each person has."""
    table: NDArray[np.float64]
    within: NDArray[np.float64]
    """Each person's ordered pairs in the subset, of a face with itself too."""

    @classmethod
    def of(cls, subset: Subset, people: IntArray, count: int) -> Self:
        table, shape = subset.table.astype(np.float64), (len(subset.table), count)
        faces = csr_array((np.ones(len(people)), (subset.kinds, people)), shape)
        return cls(faces, table, np.asarray(faces.multiply(table @ faces).sum(axis=0)))

    def impostor_pairs(self, drawn: NDArray[Any]) -> NDArray[np.float64]:
        """Count them for each column of (people, resamples) multiplicities."""
        kinds = self.faces @ drawn
        # Two copies of one person are not each other's impostors.
        pairs = (kinds * (self.table @ kinds)).sum(axis=0) - self.within @ drawn**2
        return np.asarray(pairs / 2)

    def impostors_per_person(self) -> NDArray[np.float64]:
        return np.asarray(self.faces.T @ (self.table @ self.faces.sum(axis=1)) - self.within)


@dataclass(frozen=True, eq=False)
class PairScores:
    """A subset's pairs, reduced. People are numbered from 0 in the order of their ids."""

    census: Census
    genuine: FloatArray
    """Ascending. Minus infinity where a face is missing."""
    owners: IntArray
    """The person of each genuine pair."""
    pairs_per_person: IntArray
    outranked_by: IntArray
    """The impostor pairs that score at least as high as each genuine pair."""
    impostor_pairs: int
    impostors: ImpostorSample
    highest: FloatArray
    """The highest impostor scores, descending, for the whole set and for groups."""

    def false_non_matches(self, rates: Sequence[float]) -> IntArray:
        """Count the genuine pairs refused at each FMR up to `HIGHEST_FMR`: the first so many."""
        allowed = [allowed_errors(rate, self.impostor_pairs) for rate in rates]
        return len(self.genuine) - np.searchsorted(self.outranked_by[::-1], allowed, side="right")

    def share_refused(self, counts: IntArray, weights: FloatArray) -> NDArray[np.float64]:
        """Give the share of genuine pairs in the first `counts`, weighing each by its person."""
        refused = weights.take(self.owners[: counts.max(initial=0)])
        sums = np.array([refused[:count].sum() for count in counts], np.float64)
        return np.minimum(sums / float(weights @ self.pairs_per_person), 1)
