"""The attributes that Facewright knows, and the values that they take.

Every attribute column is text. One in RANGES holds a number ("31", "-12.5"); an age may also be a
span ("3-9", "70+"). `as_numbers` reads them.
"""

import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import FloatArray

YES, NO = "yes", "no"
WORN = ("hat", "glasses", "mask")

VOCABULARIES: dict[str, tuple[str, ...]] = {
    "pose": ("frontal", "half profile", "profile"),
    "race": (
        *("asian", "black", "east asian", "indian", "latino", "middle eastern"),
        *("southeast asian", "white", "other"),
    ),
    "gender": ("female", "male", "other"),
    **dict.fromkeys(WORN, (NO, YES)),
    "scenario": ("controlled", "wild"),
}
RANGES: dict[str, tuple[float, float]] = {
    "age": (0, 120),
    "yaw": (-180, 180),
    "pitch": (-90, 90),
    "roll": (-180, 180),
}
ATTRIBUTES = ("pose", "yaw", "pitch", "roll", "age", "race", "gender", *WORN, "scenario")

_NUMBER = r"\d+(?:\.\d+)?"


def _number(text: str) -> float:
    if span := re.fullmatch(rf"({_NUMBER})-({_NUMBER})", text):
        low, high = map(float, span.groups())
        return (low + high) / 2 if low <= high else math.nan
    return float(text.rstrip("+")) if re.fullmatch(rf"-?{_NUMBER}\+?", text) else math.nan


def as_numbers(column: pa.Array | pa.ChunkedArray) -> FloatArray:
    """Read a column as numbers: a span is its middle, "70+" is 70, and anything else is NaN."""
    distinct = pc.unique(column)
    numbers = np.array([_number(text or "") for text in distinct.to_pylist()], np.float32)
    return numbers[np.asarray(pc.index_in(column, distinct), np.int64)]
