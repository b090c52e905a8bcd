"""A round's thresholds, and the distributions that they came from."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from facewright.arrays import FloatArray

_BINS = 60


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
    """All that was derived from one teacher's scores on the training faces."""

    labels: LabelThresholds
    matches: MatchThresholds
    evidence: list[Evidence]

    def metrics(self) -> dict[str, float]:
        """Give every threshold by name."""
        return asdict(self.labels) | asdict(self.matches)

    def histograms(self) -> dict[str, dict[str, Any]]:
        """Bin each kind of score, with its thresholds as marks."""
        metrics, histograms = self.metrics(), {}
        for title, series, names in self.evidence:
            marks = {name: metrics[name] for name in names}
            span = np.concatenate([*series.values(), list(marks.values())])
            edges = np.histogram_bin_edges(span, _BINS)
            counts = {name: np.histogram(of, edges)[0].tolist() for name, of in series.items()}
            histograms[title] = {"edges": edges.tolist(), "series": counts, "marks": marks}
        return histograms
