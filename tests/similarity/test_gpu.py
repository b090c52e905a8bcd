"""The GPU's kernels against NumPy. Torch's CPU device runs the same code where there is no GPU."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facewright.device import on_device
from facewright.errors import UserError
from facewright.evaluation.scoring import score_pairs
from facewright.similarity import blocks, gpu, search
from facewright.similarity.blocks import cross_blocks
from facewright.similarity.search import nearest, pairs_above
from facewright.similarity.vectors import normalise

seeds, counts, sides = st.integers(0, 2**32 - 1), st.integers(0, 40), st.integers(1, 24)


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def in_torch(request):
    """Send every job, however small, to two of torch's devices."""

    @contextmanager
    def send(rows=64, columns=32):
        last = f"cuda:{torch.cuda.device_count() - 1}"
        devices = ["cuda:0", last] if request.param == "cuda" else ["cpu", "cpu"]
        with (
            patch.object(search, "gpus_worth_using", return_value=devices),
            patch.object(blocks, "gpus_worth_using", return_value=devices),
            patch.multiple(gpu, _ROWS=rows, _COLUMNS=columns),
            patch.object(gpu, "_put", wraps=gpu._put) as put,
        ):
            yield put

    return send


def whole_vectors(rng, count, largest=2):
    """Their products are exact in any order of summation, and tie often."""
    vectors = rng.integers(-largest, largest + 1, (count, 4)).astype(np.float32)
    vectors.flags.writeable = False
    return vectors


def assert_equal(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@given(seeds, counts, counts, sides, sides, st.booleans(), st.sampled_from([-np.inf, 0, 5]))
def test_nearest_equals_numpys_with_ties(in_torch, seed, count, size, rows, columns, some, above):
    rng = np.random.default_rng(seed)
    queries, gallery, done = whole_vectors(rng, count), whole_vectors(rng, size), []
    options = {"above": above}
    if some:
        options["rows"] = rng.permutation(count)[: count // 2]
        options["skip"] = rng.integers(-1, size + 1, count // 2)
    expected = nearest(queries, gallery, **options)
    with in_torch(rows, columns):
        assert_equal(nearest(queries, gallery, advance=done.append, **options), expected)
    assert sum(done) == len(expected.rows)


@given(seeds, counts, sides, sides, st.sampled_from([-np.inf, -1, 0, 4, 99]))
def test_pairs_equal_numpys_in_order(in_torch, seed, count, rows, columns, threshold):
    vectors = whole_vectors(np.random.default_rng(seed), count)
    expected = pairs_above(vectors, threshold)
    with in_torch(rows, columns):
        assert_equal(pairs_above(vectors, threshold), expected)


def test_all_pairs_of_an_evaluation_rank_as_in_numpy(in_torch):
    vectors, people = whole_vectors(np.random.default_rng(0), 120, 30), np.arange(120) // 4
    expected = score_pairs(vectors, people)
    with in_torch() as put:
        actual = score_pairs(vectors, people)
    assert any(len(call.args[0]) == len(vectors) for call in put.call_args_list)
    assert_equal((actual.outranked_by, actual.highest), (expected.outranked_by, expected.highest))


def test_scores_stay_float32_where_training_allowed_less(in_torch):
    vectors = normalise(np.random.default_rng(0).normal(1, 1, (256, 512)))
    exact = vectors.astype(np.float64) @ vectors.T
    torch.set_float32_matmul_precision("medium")
    try:
        with in_torch(256, 256):
            (block,), pairs = cross_blocks(vectors, vectors), pairs_above(vectors, 0)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert np.abs(block.scores - exact).max() < 3e-6
    assert np.abs(pairs.scores - exact[pairs.first, pairs.second]).max() < 3e-6


def test_a_device_is_sent_no_more_than_a_block(in_torch):
    vectors = whole_vectors(np.random.default_rng(0), 200)
    with in_torch(64, 32) as put:
        nearest(vectors, vectors), pairs_above(vectors, 3)
    assert max(len(call.args[0]) for call in put.call_args_list) == 64


def test_a_full_gpu_is_an_error_that_names_the_way_out(in_torch):
    vectors = whole_vectors(np.random.default_rng(0), 9)
    with in_torch() as put:
        put.side_effect = torch.OutOfMemoryError
        with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES"):
            nearest(vectors, vectors)


@pytest.mark.gpu
def test_a_large_search_takes_the_gpu_and_under_two_gigabytes():
    vectors = normalise(np.random.default_rng(0).standard_normal((100_000, 512), np.float32))
    vectors[-1] = vectors[0]
    torch.cuda.reset_peak_memory_stats(0)
    with on_device("cuda"):
        pairs, best = pairs_above(vectors, 0.9), nearest(vectors, vectors, skip=np.arange(100_000))
    assert (pairs.first.tolist(), pairs.second.tolist(), best.rows[0]) == ([0], [99_999], 99_999)
    assert 1e8 < torch.cuda.max_memory_allocated(0) < 2e9
