"""A subset of all pairs, told by the kinds of its two faces."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facewright.arrays import BoolArray, IntArray

ALL, MASKED, SYNTHETIC = "all", "masked", "synthetic_masked"
GROUPED = ("race", "gender")


@dataclass(frozen=True, eq=False)
class Subset:
    """The pairs of faces i and j for which `table[kinds[i], kinds[j]]` holds."""

    kinds: IntArray
    table: BoolArray
    """Symmetric."""
    group_of: str | None = None
    """The attribute, if the subset is one of its groups."""

    @classmethod
    def everything(cls, faces: int) -> Self:
        return cls(np.zeros(faces, np.int64), np.ones((1, 1), np.bool_))

    @classmethod
    def between(cls, left: BoolArray, right: BoolArray, group_of: str | None = None) -> Self:
        """Pair each face that is `left` with each that is `right`."""
        is_left, is_right = np.array([[0, 1, 0, 1], [0, 0, 1, 1]], np.bool_)
        table = np.outer(is_left, is_right)
        return cls(left + 2 * right.astype(np.int64), table | table.T, group_of)

    @property
    def left(self) -> BoolArray:
        """The faces that `between` was given as such."""
        return np.asarray(self.kinds % 2 == 1)

    def matrix(self, rows: IntArray, columns: IntArray) -> BoolArray:
        """Say which pairs of these faces belong."""
        return self.table.take(self.kinds[columns], axis=1).take(self.kinds[rows], axis=0)


def faces_to_mask(identities: IntArray) -> BoolArray:
    """Choose every second face of each person, so that no photo meets its own masked copy."""
    chosen = np.zeros(len(identities), np.bool_)
    chosen[np.argsort(in_order_of_appearance(identities), kind="stable")[1::2]] = True
    return chosen


def in_order_of_appearance(identities: IntArray) -> IntArray:
    """Renumber people from 0, so that nothing depends on how their ids were made."""
    _, first, people = np.unique(identities, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[people]
