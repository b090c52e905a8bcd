"""A round's thresholds, and the distributions that they came from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from facewright.arrays import FloatArray
from facewright.cleaning.centres import PLAIN_MEANS
from facewright.similarity.spread import histogram

_NOTES = {
    "rough": "rough, as they come from very few people: check the closest calls in the gallery",
    "stored": "the recogniser's stored ones, as there are too few people to derive them from",
    "paper": "the fixed ones of the paper's recipe",
}


@dataclass(frozen=True)
class LabelThresholds:
    """What a teacher's scores mean inside one label."""

    same_person: float
    """The median cosine of two faces of one person."""
    strangers: float
    """The median cosine of two people's faces."""
    separation: float
    """The standard deviations between either median and the boundary. Higher is better."""
    noise: float
    """The estimated share of faces that are not the person of their label."""
    neighbour: float
    """Face to face: DBSCAN's radius."""
    loose_neighbour: float
    """The same, for a small label that has no cluster otherwise."""
    member: float
    """Face to its label's centre: under this, it is an outlier."""
    minority: float
    """The median of that score which a cluster needs if it is a small part of its label."""


@dataclass(frozen=True)
class MatchThresholds:
    """What scores mean between labels. These rise with the number of people to be confused with."""

    move: float
    """Face to another identity's centre: above this, it is that person."""
    look_alike: float
    """Centre to centre: up to this, they are two people."""
    merge: float
    """Centre to centre, of many faces each: above this, they are one."""


class Evidence(NamedTuple):
    """Samples of one kind of score, and the names of the thresholds that apply to it."""

    title: str
    series: dict[str, FloatArray]
    marks: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a round held a teacher's scores against."""

    thresholds: Mapping[str, float]
    evidence: list[Evidence]
    origin: Literal["derived", "rough", "stored", "paper"]

    def metrics(self) -> dict[str, float]:
        """Give every threshold by name, and 1 for their origin if it is an unusual one."""
        origins = {name: float(name == self.origin) for name in _NOTES}
        return {**self.thresholds, **origins}

    def histograms(self) -> dict[str, dict[str, Any]]:
        """Bin each kind of score, with its thresholds as marks."""
        return {
            title: histogram(series, {name: self.thresholds[name] for name in marks})
            for title, series, marks in self.evidence
        }


def calibration_note(metrics: Mapping[str, float]) -> str | None:
    """Say where a round's thresholds came from, unless it was from enough people's faces."""
    return next((note for origin, note in _NOTES.items() if metrics.get(origin)), None)


def overlap_thresholds(metrics: Mapping[str, float]) -> tuple[float, float, float]:
    """Give `same_person` for centres, and the scores above which an identity or a face overlaps."""
    if metrics.get("paper"):
        return PLAIN_MEANS, metrics["overlap"], math.inf
    return metrics["same_person"], metrics["look_alike"], metrics["move"]
