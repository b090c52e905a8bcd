"""Who each row shows, in four bytes a row."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from facewright.arrays import IntArray
from facewright.quality.measures import Faults, Locate, Measure


@dataclass(frozen=True)
class People:
    of_row: NDArray[np.int32]
    """From 0 to the number of people."""
    sizes: IntArray
    """How many rows each person has."""

    @classmethod
    def of(cls, identities: NDArray[np.integer]) -> Self:
        ids, sizes = np.unique(identities, return_counts=True)
        return cls(np.searchsorted(ids, identities).astype(np.int32), sizes)

    def extreme(self, choose: Callable[[IntArray], Any], locate: Locate) -> Measure:
        """Give the size that `np.argmax` or `np.argmin` picks, and the rows of people that size."""
        if not len(self.sizes):
            return Measure(math.nan)
        size = int(self.sizes[choose(self.sizes)])
        return Faults().add((self.sizes == size)[self.of_row], 0).measure(locate, size)
