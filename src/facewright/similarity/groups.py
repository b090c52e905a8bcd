"""Faces grouped by label, read one label at a time so that embeddings can stay on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from facewright.arrays import BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class Groups:
    """Row numbers by label. Labels ascend, and so do the rows of each."""

    labels: IntArray
    bounds: IntArray
    """Group i is `rows[bounds[i] : bounds[i + 1]]`."""
    rows: IntArray

    @classmethod
    def of(cls, labels: IntArray, where: BoolArray, fewest: int = 1) -> Self:
        """Group the rows under a mask, leaving out labels with fewer than `fewest` of them."""
        rows = np.flatnonzero(where)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        distinct, sizes = np.unique(labels[rows], return_counts=True)
        large = sizes >= fewest
        bounds = np.concatenate([[0], np.cumsum(sizes[large])])
        return cls(distinct[large], bounds, rows[np.repeat(large, sizes)])

    @property
    def sizes(self) -> IntArray:
        """Count each group's rows."""
        return np.diff(self.bounds)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, group: int) -> IntArray:
        return self.rows[self.bounds[group] : self.bounds[group + 1]]

    def __iter__(self) -> Iterator[IntArray]:
        return (self[group] for group in range(len(self)))
