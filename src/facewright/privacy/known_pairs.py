"""Undoing a rotation from pairs of an original and its released face that have become known."""

from collections.abc import Collection, Mapping

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.evaluation.result import Estimate
from facewright.privacy.linkage import link, usable_rate
from facewright.privacy.sample import spread_over_people
from facewright.privacy.shares import estimates
from facewright.privacy.versions import ORIGINAL, RELEASED
from facewright.similarity.vectors import normalise

_COUNTS = (8, 16, 32, 64, 128, 256, 512, 1024, 2048)
_RIDGE = 0.3


def _mapped(known: Embeddings, known_originals: Embeddings, released: Embeddings) -> Embeddings:
    """Predict how far released faces' originals lie from the mean, by ridge regression.

    The rotation acts on whitened components, so between embeddings it is linear but not
    orthogonal, and Procrustes would fit less well.
    """
    mean = known.mean(axis=0)
    scatter = (known - mean).T @ (known - mean)
    scatter += (_RIDGE * scatter.trace() / len(known) + 1e-9) * np.eye(len(scatter), dtype="f")
    return normalise(
        (released - mean) @ np.linalg.solve(scatter, (known - mean).T @ known_originals)
    )


def known_pairs_curve(
    embeddings: Mapping[str, Embeddings],
    identities: IntArray,
    targeted: BoolArray,
    rate: float,
    also: Collection[int] = (),
) -> dict[int, Estimate]:
    """Give the `targeted` people's re-identification, by the number of other people's pairs."""
    if not targeted.any():
        return {}
    released, people = embeddings[RELEASED], identities[targeted]
    originals = embeddings[ORIGINAL] - embeddings[ORIGINAL].mean(axis=0)
    others = np.flatnonzero(~targeted)
    others = others[spread_over_people(identities[others], max(*_COUNTS, *also))]
    gallery, rate, curve = normalise(originals[targeted]), usable_rate(rate, people), {}
    for count in sorted({min(count, len(others)) for count in (*_COUNTS, *also)} - {0}):
        known = others[:count]
        probes = _mapped(released[known], originals[known], released[targeted])
        for found in estimates(people, x=link(probes, gallery, people, rate).matched).values():
            curve[count] = found
    return curve
