"""Each figure against a brute-force version, a peer or a closed form."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.stats import binom, norm

from facewright.evaluation.rates import threshold_at
from facewright.privacy import linkage, usefulness
from facewright.privacy.sample import sample_people, spread_over_people
from facewright.privacy.shares import estimates
from facewright.privacy.verdict import luck
from facewright.similarity.blocks import cross_blocks
from facewright.similarity.vectors import normalise


@given(st.integers(0, 999), st.integers(6, 40))
def test_linkage_matches_brute_force_across_blocks(seed, faces):
    rng = np.random.default_rng(seed)
    identities = rng.permutation(np.arange(faces) % 5)
    # Small whole numbers give exact scores, and many ties.
    probes, originals = rng.integers(-3, 4, (2, faces, 6)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linkage, "cross_blocks", lambda a, b: cross_blocks(a, b, 7))
        found = linkage.link(probes, originals, identities, 0.1)
    scores, same = probes @ originals.T, identities[:, None] == identities
    threshold = threshold_at(scores[~same], 0.1)
    for row in range(faces):
        mine = scores[row, same[row] & (np.arange(faces) != row)]
        stranger = scores[row, ~same[row]].max()
        expected = [(mine > threshold).mean(), mine.max() > stranger] if len(mine) else [np.nan] * 2
        np.testing.assert_allclose([found.matched[row], found.first[row]], np.float64(expected))
        assert found.own_photo[row] == (scores[row, row] > threshold)
        assert found.nearest_stranger[row] == stranger


@pytest.mark.parametrize(("chance", "people"), [(1e-3, 40), (1 / 40, 8), (0.05, 4000), (1, 1)])
def test_luck_is_the_binomial_quantile(chance, people):
    assert luck(chance, people) == binom.ppf(0.999, people, chance) / people


def test_retrieval_is_the_average_over_every_smaller_gallery(monkeypatch):
    monkeypatch.setattr(usefulness, "GALLERY_PEOPLE", 7)
    rng, identities = np.random.default_rng(0), np.tile(np.arange(10), 3)
    faces = normalise(rng.normal(size=(10, 4))[identities] + rng.normal(size=(30, 4)))
    ranks = [
        np.sum(faces[list(others)] @ faces[probe] >= faces[probe % 10] @ faces[probe])
        for probe in range(10, 30)
        for others in combinations(set(range(10)) - {probe % 10}, 6)
    ]
    found = usefulness.retrieval(faces, identities)
    for k in usefulness.RANKS:
        assert found[f"top{k}"].value == pytest.approx(np.mean(np.less(ranks, k)))


def test_verification_nears_the_best_balanced_accuracy_and_counts_a_lost_face_as_wrong():
    rng = np.random.default_rng(0)
    identities = rng.permutation(np.repeat(np.arange(303), 3))
    faces = normalise(rng.normal(size=(303, 16))[identities] + rng.normal(size=(909, 16)))
    scores, same = faces @ faces.T, identities[:, None] == identities
    genuine, impostor = scores[same & ~np.eye(909, dtype=bool)], scores[~same]
    best = max((genuine > x).mean() + (impostor <= x).mean() for x in np.linspace(0, 1, 50)) / 2
    found = usefulness.verification(faces, identities)["verification"]
    assert found.low < best < found.high < found.low + 0.06
    faces[::2] = 0
    assert usefulness.verification(faces, identities)["verification"].value < 0.3


def test_faces_that_are_all_alike_verify_and_retrieve_no_better_than_chance():
    faces, identities = np.ones((120, 4), np.float32) / 2, np.arange(120) // 2
    assert usefulness.verification(faces, identities)["verification"].value == 0.5
    assert usefulness.retrieval(faces, identities)["top10"].value == 0


def test_the_frechet_distance_matches_scipys_matrix_root():
    rng = np.random.default_rng(0)
    first, second = (rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) + x for x in (0, 1))
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(a + b - 2 * sqrtm(a @ b))
    assert usefulness.frechet_distance(first, second) == pytest.approx(expected.real / a.trace())
    assert usefulness.frechet_distance(first, first) == pytest.approx(0, abs=1e-9)


def test_an_interval_counts_people_and_not_their_photos():
    identities = np.repeat(np.arange(200), 50)
    found = estimates(identities, leak=identities < 60)["leak"]
    expected = norm.interval(0.95, 0.3, np.sqrt(0.3 * 0.7 / 200))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.015)


def test_a_sample_keeps_few_unseen_people_and_prefers_those_with_two_photos():
    identities = np.concatenate(
        [np.zeros(500, int), 1 + np.arange(3000) // 3, 2000 + np.arange(900)]
    )
    unseen = (identities < 11) | (identities >= 2000)
    rows = sample_people(identities, unseen, 100)
    assert (len(set(rows)), unseen[rows].sum()) == (100, 50)
    assert set(range(11)) <= set(identities[rows])
    assert np.bincount(identities[rows]).max() == 10
    assert len(sample_people(identities, unseen, 10_000)) == len(identities) - 490
    assert len(set(identities[spread_over_people(identities, 1901)])) == 1901
