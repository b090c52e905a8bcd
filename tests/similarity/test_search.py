import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from facewright.similarity.blocks import cross_blocks, triangle_blocks
from facewright.similarity.groups import Groups
from facewright.similarity.search import nearest, pairs_above
from facewright.similarity.vectors import normalise

seeds, counts, sizes = st.integers(0, 999), st.integers(0, 25), st.integers(1, 30)


def whole_vectors(rng, count):
    """Small integers: products are exact in any order, and ties are common."""
    return rng.integers(-3, 4, (count, 4)).astype(np.float32)


@given(seeds, counts, counts, sizes)
def test_nearest_matches_brute_force(seed, queries, gallery, size):
    rng = np.random.default_rng(seed)
    left, right = whole_vectors(rng, queries), whole_vectors(rng, gallery)
    rows = rng.permutation(queries)[: queries // 2 + 1]
    skip = rng.integers(-1, gallery, len(rows))
    scores = np.pad(left[rows] @ right.T, ((0, 0), (0, 2)), constant_values=-np.inf)
    scores[np.arange(len(rows)), skip] = -np.inf

    found = nearest(left, right, rows=rows, skip=skip, size=size)

    assert found.rows.tolist() == scores.argmax(axis=1).tolist()
    assert found.scores.tolist() == np.sort(scores)[:, -1].tolist()
    assert found.runner_up_scores.tolist() == np.sort(scores)[:, -2].tolist()


@given(seeds, counts, sizes)
def test_pairs_above_match_brute_force_best_first(seed, count, size):
    vectors = whole_vectors(np.random.default_rng(seed), count)
    expected = sorted(
        (-score, i, j)
        for j in range(count)
        for i in range(j)
        if (score := vectors[i] @ vectors[j]) > 3
    )
    pairs = pairs_above(vectors, 3, size)
    assert list(zip(-pairs.scores, pairs.first, pairs.second, strict=True)) == expected


@given(counts, sizes)
def test_blocks_cover_each_pair_once(count, size):
    ones = np.ones((count, 1), np.float32)
    square, triangle = np.zeros((2, count, count))
    for rows, columns, scores in cross_blocks(ones, ones, size):
        square[rows, columns] += scores
    for rows, columns, scores in triangle_blocks(ones, size):
        triangle[rows, columns] += np.isfinite(scores)
    assert (square == 1).all()
    assert np.array_equal(triangle, np.triu(square, 1))


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans())), st.integers(1, 3))
def test_groups_hold_the_masked_rows_of_each_large_enough_label(faces, fewest):
    expected = {}
    for row, (label, wanted) in enumerate(faces):
        if wanted:
            expected.setdefault(label, []).append(row)
    labels, where = np.array(faces, np.int64).reshape(-1, 2).T

    groups = Groups.of(labels, where.astype(bool), fewest)

    found = [(label, rows.tolist()) for label, rows in zip(groups.labels, groups, strict=True)]
    assert found == sorted(item for item in expected.items() if len(item[1]) >= fewest)


def test_normalise_leaves_a_missing_face_at_zero():
    assert np.allclose(normalise(np.float32([[3, 4], [0, 0]])), [[0.6, 0.8], [0, 0]])
