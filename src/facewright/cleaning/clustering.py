"""The largest cluster of one label, by DBSCAN, k-means or hierarchical clustering."""

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.dbscan import NOISE, dbscan
from facewright.errors import UserError
from facewright.similarity.search import nearest

_MOST_HIERARCHICAL = 10_000


def _kmeans(faces: Embeddings, threshold: float, count: int) -> IntArray:
    """Divide the faces, and call those NOISE that have no neighbour in their part.

    Otherwise the part that gathers all the strangers could be the largest.
    """
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(faces, axis=0)))
    clusters = np.asarray(KMeans(count, random_state=0).fit_predict(faces), np.int64)
    for cluster in range(count):
        rows = np.flatnonzero(clusters == cluster)
        best = nearest(faces[rows], faces[rows], skip=np.arange(len(rows)))
        clusters[rows[best.scores < threshold]] = NOISE
    return clusters


def _hierarchical(faces: Embeddings, threshold: float) -> IntArray:
    """Join clusters for as long as their faces score `threshold` on average."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(faces) > _MOST_HIERARCHICAL:
        raise UserError(
            f"A label has {len(faces):,} faces, and hierarchical clustering, which holds all their "
            f"pairs in memory, takes {_MOST_HIERARCHICAL:,}. Set clean.clustering=dbscan."
        )
    tree = linkage(faces, "average", "cosine")
    return np.asarray(fcluster(tree, 1 - threshold, "distance"), np.int64)


def largest_cluster(faces: Embeddings, threshold: float, config: CleanConfig) -> BoolArray:
    """Mark the faces of the largest cluster, if any. Neighbours score `threshold` or more."""
    match config.clustering:
        case "dbscan":
            clusters = dbscan(faces, threshold, config.min_samples)
        case "kmeans":
            clusters = _kmeans(faces, threshold, config.kmeans_clusters)
        case "hierarchical":
            clusters = _hierarchical(faces, threshold)
    sizes = np.bincount(clusters[clusters != NOISE], minlength=1)
    return np.asarray(clusters == sizes.argmax())
