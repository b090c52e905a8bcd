import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from facewright.evaluation.folds import best_threshold, right_pairs


@given(st.lists(st.tuples(st.integers(0, 8), st.booleans()), max_size=40))
def test_no_threshold_beats_the_best(pairs):
    scores = np.array([score for score, _ in pairs], np.float32)
    same = np.array([same for _, same in pairs], bool)
    most = max(np.sum((scores > threshold) == same) for threshold in range(-1, 9))
    assert np.sum((scores > best_threshold(scores, same)) == same) == most


def test_a_fold_has_no_say_in_its_own_threshold():
    scores = np.array([0.9, 0.7, 0.9, 0.7, 0.3, 0.1], np.float32)
    same = np.array([True, False] * 3)
    # Alone, the last fold could be separated without error.
    assert right_pairs(scores, same, np.arange(6) // 2)[4:].tolist() == [False, True]


def test_a_pair_without_a_face_is_wrong_whatever_its_kind():
    scores = np.array([0.9, 0.1, 0.9, 0.1, -np.inf, -np.inf], np.float32)
    same = np.array([True, False] * 3)
    assert right_pairs(scores, same, np.arange(6) // 2).tolist() == [True] * 4 + [False] * 2
