"""An order of faces that follows from their content, and not from their paths or rows."""

import numpy as np
from numpy.typing import NDArray

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.similarity.groups import Groups

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


def content_keys(embeddings: Embeddings) -> NDArray[np.uint64]:
    """Hash each vector's leading numbers. Equal crops get equal keys."""
    bits = np.ascontiguousarray(embeddings[:, : len(_MIXERS)], np.float32).view(np.uint32)
    return np.asarray((bits * _MIXERS[: bits.shape[1]]).sum(axis=1), np.uint64)


def groups_in_order(labels: IntArray, where: BoolArray, order: IntArray, fewest: int = 1) -> Groups:
    """Group rows as `Groups.of` does, but with each group's rows as they come in `order`."""
    groups = Groups.of(labels[order], where[order], fewest)
    return Groups(groups.labels, groups.bounds, order[groups.rows])


def content_order(embeddings: Embeddings) -> IntArray:
    """List the rows by their content keys, and equal ones by row."""
    return np.argsort(content_keys(embeddings), kind="stable")
