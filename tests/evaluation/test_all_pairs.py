import json
import tracemalloc
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from facewright.evaluation import impostors, scoring
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.bootstrap import resampled_fnmr
from facewright.evaluation.config import EvaluateConfig
from facewright.similarity.blocks import triangle_blocks

QUICK = EvaluateConfig(resamples=100)
# Unit vectors whose products are exact and often tied, and the vector of a missing face.
VECTORS = np.array(
    [[0, 0, 0, 0], *np.eye(4), *(np.array(list(np.ndindex(2, 2, 2, 2))) - 0.5)], np.float32
)


def every_pair(embeddings, identities):
    first, second = np.triu_indices(len(identities), 1)
    scores = (embeddings @ embeddings.T)[first, second]
    found = embeddings.any(axis=1)
    scores[~(found[first] & found[second])] = -np.inf
    return scores, identities[first], identities[second]


def brute_force_fnmr(genuine, impostor, rate):
    thresholds = [-np.inf, *np.unique(impostor)]
    return min(np.mean(genuine <= t) for t in thresholds if np.mean(impostor > t) <= rate)


@given(
    st.integers(0, 60).flatmap(
        lambda n: st.lists(
            st.tuples(st.integers(0, 20), st.integers(-2, 5)), min_size=n, max_size=n
        )
    ),
    st.integers(3, 64),
)
def test_rates_and_curve_match_brute_force_with_ties_and_missing_faces(faces, block):
    vectors, identities = np.array(faces, np.int64).reshape(-1, 2).T
    with (
        patch.object(scoring, "triangle_blocks", partial(triangle_blocks, size=block)),
        patch.object(impostors, "_SCORES_PER_SORT", 1),
    ):
        result = all_pairs(VECTORS[vectors], identities, QUICK)
    scores, first, second = every_pair(VECTORS[vectors], identities)
    genuine, impostor = scores[first == second], scores[first != second]
    keys = [f"1e-{power}" for power in (1, 2, 3) if len(genuine) and len(impostor) >= 10**power]

    assert (result.genuine_pairs, result.impostor_pairs) == (len(genuine), len(impostor))
    assert result.missing_faces == np.sum(vectors == 0)
    assert result.fnmr_at_fmr == {k: brute_force_fnmr(genuine, impostor, float(k)) for k in keys}
    assert result.curve.fnmr == [brute_force_fnmr(genuine, impostor, r) for r in result.curve.fmr]
    for key, (low, high) in result.intervals.items():
        assert 0 <= low <= result.fnmr_at_fmr[key] <= high <= 1
    assert json.loads(json.dumps(result.to_json(), allow_nan=False)) == result.to_json()


def test_real_faces_match_scikit_learn(orl_faces, orl_embeddings):
    result = all_pairs(orl_embeddings, orl_faces.identities, QUICK)
    scores, first, second = every_pair(orl_embeddings, orl_faces.identities)
    fmr, tar, _ = roc_curve(first == second, scores, drop_intermediate=False)
    expected = {f"1e-{power}": 1 - tar[fmr <= 1 / 10**power].max() for power in (1, 2, 3, 4)}
    assert result.fnmr_at_fmr == pytest.approx(expected)


@pytest.mark.parametrize("identities", [[], [7], [7] * 20, range(20), [1, 1, 2]])
def test_too_few_pairs_of_either_kind_give_no_rates(identities):
    identities = np.array(identities, np.int64)
    result = all_pairs(VECTORS[1 : len(identities) + 1], identities, QUICK)
    assert (result.fnmr_at_fmr, result.intervals, result.curve) == ({}, {}, ([], []))


@pytest.mark.parametrize("value", [0, 0.5, np.nan])
def test_a_model_that_gives_everyone_one_vector_matches_nobody(value):
    result = all_pairs(np.full((300, 4), value, np.float32), np.arange(300) // 5, QUICK)
    assert set(result.fnmr_at_fmr.values()) == {1.0}
    assert all(low > 0.9 for low, _ in result.intervals.values())


def test_identities_of_another_length_are_refused():
    with pytest.raises(ValueError, match="an identity per embedding"):
        all_pairs(VECTORS, np.arange(3), QUICK)


@pytest.mark.parametrize(("faces", "tolerance"), [(100, 1e-6), (900, 0.01)])
def test_resamples_match_a_bootstrap_of_every_pair(simulate, faces, tolerance):
    identities = np.arange(faces) // 5
    embeddings, people, rates = simulate(identities, 1.0), faces // 5, [0.1, 0.01, 0.001]
    with patch.object(scoring, "triangle_blocks", partial(triangle_blocks, size=256)):
        pairs = scoring.score_pairs(embeddings, identities)
    scores, first, second = every_pair(embeddings, identities)
    random = np.random.default_rng(3)
    for got in resampled_fnmr(pairs, rates, np.ones(people, np.float32), resamples=4, seed=3):
        drawn = np.bincount(random.integers(people, size=people), minlength=people)
        copies = np.where(first == second, drawn[first], drawn[first] * drawn[second])
        fmr, tar, _ = roc_curve(
            first == second, scores, sample_weight=copies, drop_intermediate=False
        )
        assert got == pytest.approx([1 - tar[fmr <= rate].max() for rate in rates], abs=tolerance)


def test_intervals_cover_the_rate_of_the_population(simulate):
    population, sample = np.arange(6000) // 3, np.arange(160) // 8
    truth = all_pairs(simulate(population, 0.8), population, QUICK).fnmr_at_fmr["1e-2"]
    draws = [all_pairs(simulate(sample, 0.8), sample, QUICK).intervals["1e-2"] for _ in range(60)]
    low, high = np.transpose(draws)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.88
    assert np.mean(high - low) < 0.4


def test_a_clean_score_on_few_faces_is_not_called_certain(simulate):
    identities = np.arange(40) // 8
    result = all_pairs(simulate(identities, 0.01), identities, QUICK)
    assert result.fnmr_at_fmr["1e-2"] == 0
    assert result.intervals["1e-2"][1] > 0.05


def test_memory_stays_far_below_the_score_matrix(simulate):
    identities = np.arange(16_000) // 4
    embeddings = simulate(identities, 1.0)
    tracemalloc.start()
    all_pairs(embeddings, identities, QUICK)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * len(identities) ** 2 / 6
