"""How far the data has moved from the last accepted version."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import Field

from facewright.arrays import IntArray
from facewright.config import Config
from facewright.quality.measures import Measure, Measures, NotChecked

Distribution = list[tuple[str, int]]
"""Buckets and their counts. As keys of a param, MLflow would refuse a bucket such as 70+."""


class Profile(Config):
    """The aggregates of one version of the data at one gate."""

    numbers: dict[str, float]
    faces_per_person: Distribution
    columns: dict[str, Distribution] = Field(default_factory=dict)

    @classmethod
    def of(
        cls, numbers: Mapping[str, float], sizes: IntArray, columns: Mapping[str, Counter[str]]
    ) -> Self:
        doublings, people = np.unique(np.log2(sizes).astype(int), return_counts=True)
        return cls(
            numbers={name: value for name, value in numbers.items() if math.isfinite(value)},
            faces_per_person=[
                (f"from {2**power}", count)
                for power, count in zip(doublings.tolist(), people.tolist(), strict=True)
            ],
            columns={name: sorted((+counts).items()) for name, counts in columns.items()},
        )


def _distance(now: Distribution, then: Distribution) -> Measure:
    """Total variation: the share of rows that would have to change bucket."""
    if not now:
        return Measure(math.nan)
    gaps: dict[str, float] = {}
    for sign, distribution in ((1, now), (-1, then)):
        total = sum(count for _, count in distribution)
        for bucket, count in distribution:
            gaps[bucket] = gaps.get(bucket, 0) + sign * count / total
    return Measure(sum(map(abs, gaps.values())) / 2)


def measure_drift(now: Profile, then: Profile | None) -> Measures:
    """Compare counts by their relative change, and shares by their difference."""
    if then is None:
        names = [f"{name}_change" for name in now.numbers] + ["faces_per_person_drift"]
        names += [f"{name}.drift" for name in now.columns]
        return dict.fromkeys(names, NotChecked("no baseline has been accepted"))
    new = NotChecked("the baseline has none")
    measures: Measures = {}
    for name, value in now.numbers.items():
        before = then.numbers.get(name)
        scale = 1 if name.endswith("_share") else before
        measures[f"{name}_change"] = (
            Measure((value - before) / scale) if before is not None and scale else new
        )
    for name, current, earlier in [
        ("faces_per_person_drift", now.faces_per_person, then.faces_per_person),
        *(
            (f"{name}.drift", now.columns.get(name, []), then.columns.get(name, []))
            for name in now.columns | then.columns
        ),
    ]:
        measures[name] = _distance(current, earlier) if earlier else new
    return measures
