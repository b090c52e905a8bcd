import numpy as np
import pytest

from facewright.deid.check import find_matches, too_turned
from facewright.models.align import TEMPLATE
from facewright.similarity.vectors import normalise


def people(sizes, seed):
    """Unit vectors about a centre for each person."""
    random, identities = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    centres = random.standard_normal((len(sizes), 64), np.float32)[identities]
    return normalise(centres + random.standard_normal(centres.shape, np.float32)), identities


def test_many_photos_of_a_person_do_not_raise_the_chance_of_a_fill():
    originals, identities = people([500] * 2 + [5] * 200, 0)
    new, _ = people([1] * len(identities), 1)
    matches = find_matches(new, originals, identities, 0.01)
    assert matches.original.mean() == pytest.approx(0.01, abs=0.007)
    assert 0 < matches.other_photo[:1000].mean() < 0.02
    # One threshold for all would have filled most of them.
    assert ((new[:500] @ originals[:500].T) > matches.threshold).any(axis=1).mean() > 0.3


def test_another_photo_of_the_person_is_caught_and_an_undrawn_face_is_not():
    originals, identities = people([300] + [5] * 100, 0)
    new, _ = people([1] * len(identities), 1)
    new[[0, 300]], new[7] = originals[[299, 301]], 0
    matches = find_matches(new, originals, identities, 1e-3)
    assert matches.other_photo[[0, 300]].all()
    assert not matches.original[7] | matches.other_photo[7]


def test_a_profile_and_landmarks_on_a_line_are_too_turned_and_a_lean_is_not():
    profile = [[60, 50], [68, 50], [88, 70], [62, 92], [69, 92]]
    on_its_side = TEMPLATE[:, ::-1] * (1, -1)
    landmarks = np.float32([TEMPLATE, on_its_side, profile, np.ones((5, 2))])
    assert too_turned(landmarks).tolist() == [False, False, True, True]
