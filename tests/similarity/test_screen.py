import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facewright.similarity import screen, search
from facewright.similarity.screen import Screen
from facewright.similarity.search import nearest, pairs_above
from facewright.similarity.vectors import normalise

seeds, sizes = st.integers(0, 9999), st.sampled_from([7, 128, 2048])
dims, cones = st.sampled_from([3, 33, 128, 512]), st.sampled_from([0, 0.84, 0.9999])


@pytest.fixture(autouse=True, scope="module", params=["int8", "float32"])
def screen_everything(request):
    """Without the instructions torch gives the same products, slowly."""
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    with (
        patch.multiple(search, _SCREENED_WORK=0, _SCREENED_ROWS=1),
        patch.object(screen, "has_int8_products", return_value=request.param == "int8"),
    ):
        yield
    torch.set_num_threads(threads)


def cone(rng, count, dim, strangers):
    axis, noise = normalise(rng.normal(size=dim)), normalise(rng.normal(size=(count, dim)))
    return normalise(strangers**0.5 * axis + (1 - strangers) ** 0.5 * noise)


def on_a_grid(vectors):
    """Round to 11 bits: finer than int8, yet float32 sums their products exactly in any order."""
    return np.float32(np.rint(vectors * 2048) / 2048)


def covered(queries, gallery, floors, size, dims=None):
    seen = np.zeros((len(queries), len(gallery)), bool)
    for rows, columns, scores in Screen(gallery, size, dims or gallery.shape[1]).above(
        queries, floors
    ):
        seen[rows, columns] = scores != -np.inf
    return seen


def listed(pairs):
    return list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))


@given(seeds, dims, cones, sizes, st.booleans())
def test_a_pair_one_float_either_side_of_the_threshold_falls_on_that_side(
    seed, dim, strangers, size, under
):
    rng = np.random.default_rng(seed)
    vectors = on_a_grid(cone(rng, 150, dim, strangers) * rng.uniform(1, 1.3, (150, 1)))
    scores = vectors @ vectors.T
    threshold = np.sort(scores[np.triu_indices(150, 1)])[-rng.integers(1, 60)]
    threshold = np.nextafter(threshold, -np.inf) if under else threshold
    expected = sorted((-scores[i, j], i, j) for i, j in np.argwhere(np.triu(scores > threshold, 1)))

    pairs = pairs_above(vectors, float(threshold), size)

    assert list(zip(-pairs.scores, pairs.first, pairs.second, strict=True)) == expected


@given(seeds, st.sampled_from([(512, 0, 0.5), (128, 0.84, 0.97)]), sizes)
def test_pairs_planted_around_the_threshold_match_brute_force(seed, teacher, size):
    dim, strangers, threshold = teacher
    rng = np.random.default_rng(seed)
    first, second = cone(rng, 160, dim, strangers).reshape(2, 80, dim)
    first = first * rng.uniform(1, 1.03, (80, 1))
    wanted = threshold + rng.choice([-1, 1], 80) * 10 ** rng.uniform(-5.5, -2, 80)
    shortfall = (wanted - np.vecdot(first, second)) / np.vecdot(first, first)
    vectors = rng.permutation(np.float32([*first, *(second + shortfall[:, None] * first)]))
    expected = np.argwhere(np.triu(vectors @ vectors.T > threshold, 1))

    assert sorted(listed(pairs_above(vectors, threshold, size))) == list(map(tuple, expected))
    assert len(expected) > 20


@given(seeds, dims, cones, sizes, st.integers(-20, 15), st.sampled_from([0, 3]))
def test_no_pair_above_its_floor_is_ruled_out_at_any_length(
    seed, dim, strangers, size, exponent, spread
):
    rng = np.random.default_rng(seed)
    lengths = 10 ** (exponent + rng.uniform(-spread, spread, (300, 1))) * (
        rng.random((300, 1)) > 0.02
    )
    queries, gallery = np.split(np.float32(cone(rng, 300, dim, strangers) * lengths), [40])
    scores = queries @ gallery.T
    floors = np.nextafter(scores.max(axis=1), -np.inf)

    for dims in (dim, dim // 2 + 1):
        assert covered(queries, gallery, floors, size, dims)[scores > floors[:, None]].all()


@pytest.mark.parametrize(("query", "row"), [(100.49, 100), (100, 100.49), (100.49, 100.49)])
def test_the_margin_holds_where_every_rounding_error_points_the_same_way(query, row):
    queries, gallery = np.full((1, 512), query, np.float32), np.full((2, 512), row, np.float32)
    queries[:, 0] = gallery[:, 0] = 127
    gallery[1] *= -1
    score = queries @ gallery[0]

    assert covered(queries, gallery, np.nextafter(score, 0), 2)[0, 0]
    assert not covered(queries, gallery, score * 1.001, 2).any()


def test_the_margin_covers_float32s_own_rounding():
    rng = np.random.default_rng(0)
    queries, gallery = np.float32(rng.normal(size=(200, 512))), cone(rng, 1, 512, 0)
    floors = np.nextafter(np.cumsum(queries * gallery, axis=1)[:, -1], -np.inf)

    assert covered(queries, gallery, floors, 1).all()


@given(seeds, dims, cones, sizes)
def test_nearest_matches_brute_force_with_ties(seed, dim, strangers, size):
    rng = np.random.default_rng(seed)
    vectors = on_a_grid(cone(rng, 400, dim, strangers) * rng.uniform(1, 1.3, (400, 1)))
    gallery, rows = vectors[rng.integers(400, size=600)], rng.permutation(400)[:30]
    scores = vectors[rows] @ gallery.T
    skip = np.where(rng.random(30) < 0.5, scores.argmax(axis=1), -1)
    scores[skip >= 0, skip[skip >= 0]] = -np.inf

    found = nearest(vectors, gallery, rows=rows, skip=skip, size=size)

    assert found.rows.tolist() == scores.argmax(axis=1).tolist()
    assert found.scores.tolist() == np.sort(scores)[:, -1].tolist()
    assert found.runner_up_scores.tolist() == np.sort(scores)[:, -2].tolist()


def test_a_narrow_cone_leaves_few_pairs_to_recheck():
    queries, gallery = np.split(cone(np.random.default_rng(0), 2000, 128, 0.84), 2)
    floor = np.quantile(queries @ gallery.T, 1 - 1e-4)

    assert 1e-4 <= covered(queries, gallery, np.full(1000, floor), 2048).mean() < 3e-3


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_row_that_is_not_a_number_hides_no_other_pair():
    vectors = np.float32([[1, 0], [np.nan, 0], [1, 0], [0, 1]])
    assert listed(pairs_above(vectors, 0.5, 2)) == [(0, 2)]


def test_a_higher_threshold_needs_fewer_dimensions():
    queries, gallery = np.split(cone(np.random.default_rng(0), 1000, 512, 0), 2)
    needed = [screen.dimensions_needed(queries, gallery, floor) for floor in (-np.inf, 0.5, 0.9)]
    assert 512 == needed[0] > needed[1] > needed[2]


def test_a_search_leaves_torch_its_threads():
    pairs_above(np.ones((5, 4), np.float32), 3, 2)
    assert torch.get_num_threads() == 3


def test_a_cpu_without_int8_products_uses_float32():
    with (
        patch.object(screen, "has_int8_products", return_value=False),
        patch("torch._int_mm", side_effect=AssertionError),
    ):
        assert listed(pairs_above(np.ones((2, 4), np.float32), 3)) == [(0, 1)]


def test_a_small_search_does_not_import_torch():
    code = (
        "import sys, numpy; from facewright.similarity.search import nearest, pairs_above;"
        "rows = numpy.eye(3000, 128, dtype='float32'); pairs_above(rows, 0.5); nearest(rows, rows);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@given(seeds, dims, cones, sizes)
def test_nearest_above_a_threshold_gives_only_the_scores_over_it(seed, dim, strangers, size):
    queries, gallery = np.split(
        on_a_grid(cone(np.random.default_rng(seed), 300, dim, strangers)), [40]
    )
    scores = queries @ gallery.T
    threshold = float(np.sort(scores)[0, -2])
    expected = np.sort(np.where(scores > threshold, scores, -np.inf))

    found = nearest(queries, gallery, above=threshold, size=size)

    assert found.scores.tolist() == expected[:, -1].tolist()
    assert found.runner_up_scores.tolist() == expected[:, -2].tolist()
    assert (found.rows == scores.argmax(axis=1))[found.scores > threshold].all()
