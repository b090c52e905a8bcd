"""Sorts unlabelled faces into people, by average linkage with a threshold from their own scores.

The mean cosine between two clusters' faces is the dot product of their mean vectors, so no matrix
of scores is kept. One look-alike cannot carry that mean over the threshold, so none chains.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from facewright.arrays import Embeddings, FloatArray, IntArray
from facewright.progress import progress
from facewright.similarity.order import content_keys
from facewright.similarity.search import nearest
from facewright.similarity.spread import Spread

_SAMPLED_FACES = 2000
_FALSE_MATCH_CHANCE = 0.02
"""For one cluster against all the others, if strangers' scores were normal."""


class Clusters(NamedTuple):
    """Who is who, and the mean cosine above which two clusters were joined."""

    anchors: IntArray
    """For each face, the row that stands for its cluster: the one with the lowest content key."""
    threshold: float


def _strangers(faces: Embeddings) -> Spread:
    """Summarise all pairs by their lower half, since one person's pairs lie in the upper one."""
    scores = (faces @ faces.T)[np.triu_indices(len(faces), 1)]
    lower = Spread.of_quartiles(np.quantile(scores, [0.25, 0.5, 0.5]))
    return Spread(lower.middle, 2 * lower.width)


def cluster_faces(embeddings: Embeddings) -> Clusters:
    """Cluster unit vectors. Neither their order nor their exact copies change the result."""
    _, distinct, owners = np.unique(content_keys(embeddings), True, True)
    if len(distinct) < 2:
        return Clusters(distinct[owners], 1.0)
    means: FloatArray = embeddings[distinct]
    strangers = _strangers(means[:_SAMPLED_FACES])
    sizes = np.ones(len(means), np.float32)
    partners, scores, _ = nearest(means, means, skip=np.arange(len(means)))
    with progress("Clustering", len(means), "faces") as advance:
        while True:
            # The more people there are, the closer the nearest stranger comes.
            threshold = strangers.at(-NormalDist().inv_cdf(_FALSE_MATCH_CHANCE / len(means)))
            if scores.max() <= threshold:
                return Clusters(distinct[owners], threshold)
            rows = np.arange(len(means))
            first = rows[(scores > threshold) & (partners[partners] == rows) & (rows < partners)]
            second = partners[first]
            if not len(first):  # rounding has left a ring of all but equal scores
                best = scores.argmax(0, keepdims=True)
                first, second = np.sort([best, partners[best]], axis=0)
            share = (sizes[second] / (sizes[first] + sizes[second]))[:, None]
            means[first] += share * (means[second] - means[first])
            sizes[first] += sizes[second]

            # A joined cluster is no nearer to a third than its nearer half was.
            changed = np.isin(rows, [first, second])
            left = ~np.isin(rows, second)
            stale = np.flatnonzero((changed | changed[partners])[left])
            places = np.cumsum(left) - 1
            places[second] = places[first]
            owners, partners = places[owners], places[partners[left]]
            distinct, means, sizes, scores = distinct[left], means[left], sizes[left], scores[left]
            partners[stale], scores[stale], _ = nearest(means, means, rows=stale, skip=stale)
            advance(len(first))
