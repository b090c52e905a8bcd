"""What every protocol gives: figures under flat names, and the means to compare two models."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from facewright.arrays import FloatArray
from facewright.data.tables import read_table, write_table

RESULT = "result.parquet"
_KIND, _VERSION = "evaluation result", 1

Unmeasured = Literal["too few pairs", "absent", "unknown"]
TOO_FEW: Unmeasured = "too few pairs"
ABSENT: Unmeasured = "absent"
UNKNOWN: Unmeasured = "unknown"
REMAINING = "overlap/remaining_people"
"""The model's training people who match somebody in the test set: a figure, or else UNKNOWN."""


@dataclass(frozen=True)
class Estimate:
    """A figure and its interval."""

    value: float
    low: float
    high: float
    people: float
    """How many equally weighted people it rests on, for `bootstrap.critical_value`."""
    replicates: FloatArray = field(compare=False, repr=False)
    """The figure in each resample of the identities; NaN where a resample cannot give it."""


class Curve(NamedTuple):
    """Points by rising x. A name starts with its kind: det (FMR, FNMR), roc, cmc or tpir."""

    x: list[float]
    y: list[float]


@dataclass(frozen=True)
class Result:
    """One model on one test set. It holds no name, photo or embedding.

    Two results with equal `data` were resampled alike, so their replicates subtract in pairs.
    """

    protocol: str
    data: str
    """The `fingerprint` of the test data."""
    confidence: float
    estimates: dict[str, Estimate | Unmeasured]
    """By names such as `fnmr_at_fmr/1e-4`. A shorter name can mark a whole branch unmeasured."""
    figures: dict[str, float] = field(default_factory=dict)
    """Counts, thresholds and other numbers that have no interval."""
    curves: dict[str, Curve] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    """Words: `models` (the pack's name), `recogniser` (its hash), `cpu`, options."""

    def under(self, prefix: str) -> dict[str, Estimate]:
        """Give the estimates directly under a name, such as `fnmr_at_fmr`, by their last part."""
        return {
            name.rpartition("/")[2]: found
            for name, found in self.estimates.items()
            if name.rpartition("/")[0] == prefix and isinstance(found, Estimate)
        }

    def with_overlap(self, counts: Mapping[str, float]) -> Self:
        """Add counts of the overlap with training data. Without REMAINING, that is unknown."""
        unknown = {} if REMAINING in counts else {REMAINING: UNKNOWN}
        return replace(self, estimates=self.estimates | unknown, figures={**self.figures, **counts})

    def _measured(self) -> dict[str, Estimate]:
        return {name: one for name, one in self.estimates.items() if isinstance(one, Estimate)}

    def _unmeasured(self) -> dict[str, Unmeasured]:
        return {name: why for name, why in self.estimates.items() if isinstance(why, str)}

    def metrics(self) -> dict[str, float]:
        """Give every number for MLflow, with an interval's ends at `low/NAME` and `high/NAME`."""
        metrics = dict(self.figures)
        for name, one in self._measured().items():
            metrics |= {name: one.value, f"low/{name}": one.low, f"high/{name}": one.high}
        return metrics

    def to_json(self) -> dict[str, Any]:
        """Nest the names, as `--json` prints them. Only numbers stand beside numbers."""
        measured = self._measured()
        return {
            "protocol": self.protocol,
            "data": self.data,
            **self.about,
            **_nested({name: one.value for name, one in measured.items()} | self.figures),
            "confidence": self.confidence,
            "intervals": _nested({name: [one.low, one.high] for name, one in measured.items()}),
            "unmeasured": self._unmeasured(),
        }

    def to_record(self) -> dict[str, Any]:
        """Give all but the replicates, as JSON can hold it. Lists of pairs keep their order."""
        ends = {name: [x.value, x.low, x.high, x.people] for name, x in self._measured().items()}
        record = vars(self) | {"estimates": self.estimates | ends}
        return {key: list(v.items()) if isinstance(v, dict) else v for key, v in record.items()}

    @classmethod
    def from_record(
        cls, record: Mapping[str, Any], replicates: Mapping[str, list[float]] | None = None
    ) -> Self:
        """Undo `to_record`."""
        estimates = dict(record["estimates"])
        for name, found in estimates.items():
            if not isinstance(found, str):
                value, low, high, people = found
                resampled = np.array(replicates[name] if replicates else [], np.float32)
                estimates[name] = Estimate(value, low, high, people, resampled)
        curves = {name: Curve(*points) for name, points in record["curves"]}
        head = record["protocol"], record["data"], record["confidence"]
        return cls(*head, estimates, dict(record["figures"]), curves, dict(record["about"]))

    def save(self, file: Path) -> None:
        """Write a row of replicates per estimate, and the rest in the file's metadata."""
        rows = [{"name": name, "replicates": x.replicates} for name, x in self._measured().items()]
        write_table(file, pa.Table.from_pylist(rows), _KIND, _VERSION, **self.to_record())

    @classmethod
    def load(cls, file: Path) -> Self:
        """Read what `save` wrote."""
        table, record = read_table(file, _KIND, _VERSION)
        return cls.from_record(record, {x["name"]: x["replicates"] for x in table.to_pylist()})


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in flat.items():
        *branches, leaf = name.split("/")
        branch = tree
        for key in branches:
            branch = branch.setdefault(key, {})
        branch[leaf] = value
    return tree


def fingerprint(*parts: ArrayLike) -> str:
    """Hash arrays that describe the test data, and never a model's output."""
    digest = hashlib.sha256()
    for part in map(np.ascontiguousarray, parts):
        if part.dtype.hasobject:
            raise TypeError("expected numbers or fixed-width text, got Python objects")
        digest.update(f"{part.dtype.str}{part.shape}".encode())
        digest.update(part.tobytes())
    return digest.hexdigest()[:32]
