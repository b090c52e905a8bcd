"""Who is who, where a list says only which pairs show one person."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from facewright.arrays import IntArray


def linked_people(count: int, links: IntArray) -> IntArray:
    """Give each of `count` things a person, the same for any that (2, links) joins."""
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
