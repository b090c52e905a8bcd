"""DBSCAN on cosine, for the faces of one label."""

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.similarity.blocks import BLOCK, cross_blocks

NOISE = -1


def dbscan(faces: Embeddings, threshold: float, min_samples: int, block: int = BLOCK) -> IntArray:
    """Number each face's cluster, or mark it NOISE, exactly as scikit-learn would.

    Faces at least `threshold` alike are neighbours. A label of more than `block` faces never has
    its square in memory: its cosines are computed a second time as the clusters grow.
    """
    count = len(faces)
    if count <= block:
        adjacent = faces @ faces.T >= threshold
        degrees = adjacent.sum(axis=1, dtype=np.int32)

        def neighbours(of: IntArray) -> BoolArray:
            return np.asarray(np.logical_or.reduce(adjacent.take(of, axis=0)))
    else:
        degrees = np.zeros(count, np.int32)
        for rows, _, scores in cross_blocks(faces, faces, block):
            degrees[rows] += (scores >= threshold).sum(axis=1)

        def neighbours(of: IntArray) -> BoolArray:
            near = np.zeros(count, np.bool_)
            for _, columns, scores in cross_blocks(faces[of], faces, block):
                near[columns] |= (scores >= threshold).any(axis=0)
            return near

    clusters = np.full(count, NOISE, np.int64)
    free = np.ones(count, np.bool_)
    cores = degrees >= min_samples
    cluster = 0
    # On a label's few faces a NumPy call costs more than its work, so the loop makes few.
    while len(frontier := (cores & free).nonzero()[0][:1]):
        before = free.copy()
        free[frontier] = False
        while len(frontier):
            reached = neighbours(frontier) & free
            free ^= reached
            frontier = (reached & cores).nonzero()[0]
        clusters[before ^ free] = cluster
        cluster += 1
    return clusters
