"""Dataset statistics before and after cleaning. They are aggregates, fit to be shared."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, IntArray
from facewright.attributes.columns import MODEL_LABELLED, own_name
from facewright.attributes.vocabulary import ATTRIBUTES, NO, RANGES, VOCABULARIES, YES, as_numbers

_SIZE_EDGES = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)
_AGE_EDGES = (0, 3, 10, 20, 30, 40, 50, 60, 70)
_ANGLE_EDGES = (-50, -30, -10, 10, 30, 50)
_FEWEST_PEOPLE_SHOWN, _MOST_VALUES_SHOWN = 5, 12


@dataclass(frozen=True, eq=False)
class Bins:
    names: list[str]
    places: IntArray
    """Each face's bin. It means nothing for a face with no value."""


@dataclass(frozen=True)
class Distribution:
    bins: list[str]
    before: list[int]
    after: list[int]


@dataclass(frozen=True)
class AttributeStatistics:
    known_before: int
    known_after: int
    model_labelled: int
    """Among the faces before cleaning."""
    distribution: Distribution | None
    """Of the faces with a value. None where the values may not be shown."""


def _spans(edges: Sequence[int]) -> list[str]:
    spans = [f"{low}-{high - 1}" if high > low + 1 else str(low) for low, high in pairwise(edges)]
    return [*spans, f"{edges[-1]}+"]


def _count(bins: list[str], before: IntArray, after: IntArray) -> Distribution:
    return Distribution(
        bins, *(np.bincount(b, minlength=len(bins)).tolist() for b in (before, after))
    )


def identity_sizes(before: IntArray, after: IntArray) -> tuple[Distribution, dict[str, float]]:
    """Count people by their number of faces, given an identity per face."""
    metrics: dict[str, float] = {}
    places = []
    for when, identities in {"before": before, "after": after}.items():
        sizes = np.unique(identities, return_counts=True)[1]
        places.append(np.digitize(sizes, _SIZE_EDGES) - 1)
        metrics |= {f"{when}/faces": len(identities), f"{when}/people": len(sizes)}
        for name, share in {"least": 0, "median": 0.5, "most": 1}.items():
            figure = np.quantile(sizes, share) if len(sizes) else 0
            metrics[f"{when}/faces_per_person/{name}"] = float(figure)
    used = max(int(place.max(initial=0)) for place in places) + 1
    return _count(_spans(_SIZE_EDGES)[:used], *places), metrics


def _common_values(values: pa.ChunkedArray, people: IntArray) -> list[str]:
    """Give the values that several people share. One that few have could be a name."""
    table = pa.table({"value": values, "person": people}).drop_null()
    shared = table.group_by("value").aggregate([("person", "count_distinct")])
    shared = shared.filter(pc.field("person_count_distinct") >= _FEWEST_PEOPLE_SHOWN)
    shared = shared.sort_by([("person_count_distinct", "descending"), ("value", "ascending")])
    return sorted(shared["value"][:_MOST_VALUES_SHOWN].to_pylist())


def _number_bins(name: str, values: pa.ChunkedArray) -> tuple[list[str], IntArray]:
    numbers = as_numbers(values)
    if name == "age":
        bins, places = _spans(_AGE_EDGES), np.digitize(numbers, _AGE_EDGES[1:])
    else:
        between = [f"{low} to {high}" for low, high in pairwise(_ANGLE_EDGES)]
        bins = [f"under {_ANGLE_EDGES[0]}", *between, f"{_ANGLE_EDGES[-1]}+"]
        places = np.digitize(numbers, _ANGLE_EDGES)
    low, high = RANGES[name]
    return bins, np.where((numbers >= low) & (numbers <= high), places, len(bins))


def binned(
    name: str, values: pa.ChunkedArray, people: IntArray, show: Sequence[str]
) -> Bins | None:
    """Sort faces into groups. A column of the user's has none unless it is a flag, or in `show`."""
    if name in RANGES:
        bins, places = _number_bins(name, values)
    else:
        if name in VOCABULARIES:
            bins = list(VOCABULARIES[name])
        elif pc.all(pc.is_in(values, pa.array([NO, YES, None]))).as_py():
            bins = [NO, YES]
        elif not (name in map(own_name, show) and (bins := _common_values(values, people))):
            return None
        places = np.asarray(pc.index_in(values, pa.array(bins)).fill_null(len(bins)))
    known = np.asarray(values.is_valid())
    if np.any(places[known] == len(bins)):
        bins.append("unrecognised" if name in ATTRIBUTES else "all others")
    return Bins(bins, places)


def attribute_statistics(
    attributes: pa.Table, people: IntArray, kept: BoolArray, show: Sequence[str]
) -> dict[str, AttributeStatistics]:
    """Describe each attribute."""
    statistics = {}
    for name in attributes.column_names:
        if name.endswith(MODEL_LABELLED):
            continue
        values, marks = attributes[name], name + MODEL_LABELLED
        known = np.asarray(values.is_valid())
        bins = binned(name, values, people, show)
        statistics[name] = AttributeStatistics(
            int(known.sum()),
            int(known[kept].sum()),
            pc.sum(attributes[marks]).as_py() if marks in attributes.column_names else 0,
            _count(bins.names, bins.places[known], bins.places[known & kept]) if bins else None,
        )
    return statistics
