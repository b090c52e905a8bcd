"""From a value per face to a figure. People count equally, and intervals resample them."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facewright.arrays import FloatArray, IntArray
from facewright.evaluation.bootstrap import draw_batches, rate_estimate, spread_estimate
from facewright.evaluation.result import Estimate

Shares = NDArray[np.float64]
"""A value per face, NaN where a face cannot give one."""
Figures = dict[str, Estimate]

CONFIDENCE = 0.95
_RESAMPLES = 400


def per_person(values: Shares, identities: IntArray) -> Shares:
    """Average each person's faces, so that everybody counts once. People with none are left out."""
    known = ~np.isnan(values)
    _, person, sizes = np.unique(identities[known], return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(person, values[known]) / sizes, np.float64)


@lru_cache(maxsize=4)
def _draws(people: int) -> FloatArray:
    return np.hstack(list(draw_batches(people, _RESAMPLES, "0")))


def estimates(identities: IntArray, *, rates: bool = True, **values: ArrayLike) -> Figures:
    """Estimate the mean of each kind of value, unless no face has it. `rates` lie in [0, 1]."""
    figures = {}
    for name, given in values.items():
        of_faces = np.asarray(given, np.float64)
        if not np.isnan(of_faces).all():
            people = len(means := per_person(of_faces, identities))
            mean, replicates = float(means.mean()), means @ _draws(people) / people
            faces = np.count_nonzero(~np.isnan(of_faces))
            figures[name] = (
                rate_estimate(mean, replicates, people, int(faces), CONFIDENCE)
                if rates
                else spread_estimate(mean, replicates, people, CONFIDENCE, (mean, mean))
            )
    return figures


def exactly(value: float) -> Estimate:
    """Give a figure that has no interval."""
    return Estimate(float(value), float(value), float(value), 0, np.empty(0, np.float32))
