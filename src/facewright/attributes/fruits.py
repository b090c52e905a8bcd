"""The subsets of pairs that FRUITS scores, from the faces' attributes."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray
from facewright.attributes.vocabulary import NO, VOCABULARIES, YES, as_numbers
from facewright.evaluation.subsets import GROUPED, MASKED, Subset

USED = ("age", *GROUPED, "scenario", "mask")
_AGE_GAPS = (10, 20)
_ACROSS = {
    "controlled": ("scenario", "controlled", "controlled"),
    "wild": ("scenario", "wild", "wild"),
    "cross_scene": ("scenario", "controlled", "wild"),
    MASKED: ("mask", YES, NO),
}


def _having(attributes: pa.Table, name: str, value: str) -> BoolArray:
    """Say which faces are known to have a value."""
    return np.asarray(pc.equal(attributes[name], value).fill_null(False), np.bool_)


def _whole_years(text: str | None) -> tuple[float, float]:
    """Give the least and the greatest age that a label allows."""
    if not text or not as_numbers(pa.array([text]))[0] >= 0:
        return -math.inf, math.inf
    ends = [math.floor(float(end)) for end in text.rstrip("+").split("-") if end]
    return ends[0], math.inf if text.endswith("+") else ends[-1]


def _cross_age(ages: pa.ChunkedArray, gap: int) -> Subset:
    texts = pc.unique(ages)
    years = np.array(list(map(_whole_years, texts.to_pylist())), np.float64)
    spans, kinds = np.unique(years, axis=0, return_inverse=True)
    # Labels of 20-29 and 30-39 may be a day apart, so only a certain gap counts.
    older = spans[:, :1] - spans[:, 1] >= gap
    return Subset(kinds[np.asarray(pc.index_in(ages, texts))], older | older.T)


def paper_subsets(attributes: pa.Table) -> dict[str, Subset | None]:
    """Give the subsets by name, or None for one whose attribute no face has."""
    known = {x for x in USED if x in attributes.column_names and pc.count(attributes[x]).as_py()}
    subsets: dict[str, Subset | None] = {}
    for gap in _AGE_GAPS:
        subsets[f"cross_age_{gap}"] = _cross_age(attributes["age"], gap) if "age" in known else None
    for name, (attribute, *values) in _ACROSS.items():
        subsets[name] = None
        if attribute in known:
            left, right = (_having(attributes, attribute, value) for value in values)
            subsets[name] = Subset.between(left, right)
    for attribute in GROUPED:
        groups: dict[str, Subset | None] = {
            f"{attribute}_{value.replace(' ', '_')}": Subset.between(inside, inside, attribute)
            for value in VOCABULARIES[attribute]
            if attribute in known and (inside := _having(attributes, attribute, value)).any()
        }
        subsets |= groups or {attribute: None}
    return subsets
