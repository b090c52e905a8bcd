"""The aggregates that the gates judge. No name or single face ever reaches Great Expectations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from facewright.arrays import BoolArray, IntArray

EXAMPLES = 5

Locate = Callable[[IntArray], str]
"""Says where the rows at some positions are, without saying what they hold."""


@dataclass(frozen=True)
class Measure:
    value: float
    """NaN where the data gave nothing to measure, which no rule accepts."""
    rows: int = 0
    """How many rows are at fault."""
    where: str = ""
    """The first few of them."""
    values: tuple[str, ...] = ()
    """What those hold. This may be personal, and is for the user's terminal alone."""


@dataclass(frozen=True)
class NotChecked:
    """A statistic that does not apply to this data."""

    why: str


Measures = dict[str, Measure | NotChecked]
"""By statistic, or by `column.statistic`."""


def share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def listed(noun: str, numbers: Sequence[int] | IntArray) -> str:
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


@dataclass
class Faults:
    """Counts the rows at fault in a stream of batches, and remembers the first few."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, wrong: BoolArray, start: int) -> "Faults":
        """Take a batch's mask. `start` is the position of its first row."""
        rows = np.flatnonzero(wrong)
        self.count += len(rows)
        self.first += (start + rows[: EXAMPLES - len(self.first)]).tolist()
        return self

    def measure(self, locate: Locate, value: float | None = None) -> Measure:
        """Report `value`, or else the count itself."""
        where = locate(np.array(self.first)) if self.first else ""
        return Measure(self.count if value is None else value, self.count, where)


def counted(rows: int, faults: Measure) -> Measure:
    """Make a count of faults undefined where there are no rows, so that it cannot pass."""
    return faults if rows else Measure(math.nan)


def repeats(keys: IntArray) -> Faults:
    """Count the rows that repeat an earlier key. The examples show rows with equal keys."""
    ordered = np.sort(keys)
    again = ordered[1:][ordered[1:] == ordered[:-1]]
    examples = [np.flatnonzero(keys == key)[:2] for key in np.unique(again[: EXAMPLES // 2])]
    return Faults(len(again), [int(row) for pair in sorted(map(tuple, examples)) for row in pair])
