"""A person's choices as rows and ids, which cleaning honours. `choices` reads them from a file."""

from dataclasses import dataclass, field

import numpy as np

from facewright.arrays import IntArray
from facewright.cleaning.decisions import Decisions, Reason


def _nothing() -> IntArray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Overrides:
    """Rows are positions among the faces, and labels are identity ids. `Overrides()` is none."""

    keep: IntArray = field(default_factory=_nothing)
    drop: IntArray = field(default_factory=_nothing)
    relabel: IntArray = field(default_factory=_nothing)
    new_labels: IntArray = field(default_factory=_nothing)
    """The label that each row of `relabel` takes."""
    never_merge: frozenset[tuple[int, int]] = frozenset()
    """Pairs of labels that are different people, the smaller id first."""
    joined: IntArray = field(default_factory=_nothing)
    """The rows of `relabel` that go with their whole label. Nobody looked at each of them."""

    def labels(self, given: IntArray) -> IntArray:
        """Give the labels that cleaning, and the split, start from."""
        if not len(self.relabel):
            return given
        labels = given.copy()
        labels[self.relabel] = self.new_labels
        return labels

    def apply(self, decisions: Decisions) -> None:
        """Settle the chosen faces as a round starts. A corrupt one cannot be kept."""
        decisions.record(self.drop, Reason.DROPPED_BY_PERSON)
        for rows, reason in (
            (self.keep, Reason.KEPT_BY_PERSON),
            (np.setdiff1d(self.relabel, self.joined), Reason.RELABELLED_BY_PERSON),
        ):
            decisions.record(rows[decisions.reasons[rows] != Reason.CORRUPT], reason)

    def apart(self, first: int, second: int) -> bool:
        """Tell whether a person said that these two labels are different people."""
        return (min(first, second), max(first, second)) in self.never_merge


NO_OVERRIDES = Overrides()
