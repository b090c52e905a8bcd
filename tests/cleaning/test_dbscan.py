import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from facewright.cleaning.clustering import largest_cluster
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.dbscan import dbscan
from facewright.similarity.vectors import normalise


@given(
    seed=st.integers(0, 9999),
    count=st.integers(1, 120),
    threshold=st.floats(0.8, 0.99),
    min_samples=st.integers(2, 6),
    block=st.sampled_from([16, 2048]),
)
def test_clusters_match_scikit_learn(seed, count, threshold, min_samples, block):
    faces = normalise(np.random.default_rng(seed).normal(size=(count, 3)))
    peer = DBSCAN(eps=1 - threshold, min_samples=min_samples, metric="cosine").fit_predict(faces)
    assert dbscan(faces, threshold, min_samples, block).tolist() == peer.tolist()


def test_strangers_have_no_largest_cluster():
    assert not largest_cluster(np.eye(5, dtype=np.float32), 0.5, CleanConfig()).any()


def test_a_huge_label_is_not_squared_in_memory():
    count = 15_000
    faces = normalise(np.random.default_rng(0).normal(5, size=(count, 8)))
    tracemalloc.start()
    members = largest_cluster(faces, 0.9, CleanConfig())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert members.all()
    assert peak < count**2 / 4
