import numpy as np
import pytest

from facewright.evaluation.config import PromotionConfig
from facewright.evaluation.promotion import judge_student
from facewright.similarity.vectors import normalise

QUICK = PromotionConfig(resamples=100)


@pytest.mark.parametrize("people", [5, 40, 1500])
def test_a_clearly_better_student_is_promoted_and_a_worse_one_is_not(simulate, people):
    identities = np.arange(people * 6) // 6
    weak, strong = simulate(identities, 2.0), simulate(identities, 0.3)
    won, lost = (judge_student(*two, identities, QUICK) for two in [(weak, strong), (strong, weak)])
    assert (won.promoted, lost.promoted) == (True, False)
    assert 0 < won.gain_low < won.gain == -lost.gain


@pytest.mark.parametrize("sizes", [[8] * 4, [40, 12] + [3] * 10])
def test_equally_good_students_are_rarely_promoted(simulate, sizes):
    identities = np.repeat(np.arange(len(sizes)), sizes)
    verdicts = [
        judge_student(simulate(identities, 1.0), simulate(identities, 1.0), identities, QUICK)
        for _ in range(100)
    ]
    assert sum(verdict.gain > 0 for verdict in verdicts) > 30
    assert sum(verdict.promoted for verdict in verdicts) <= 8


def test_the_same_ranking_on_another_scale_is_a_tie(simulate):
    identities = np.arange(120) // 6
    teacher = simulate(identities, 1.0)
    narrow = normalise(np.hstack([teacher, np.ones((120, 1))]))
    verdict = judge_student(teacher, narrow, identities, QUICK)
    assert (verdict.promoted, verdict.gain, verdict.gain_low) == (False, 0, 0)


def test_a_gain_on_one_much_photographed_person_is_not_enough(simulate):
    identities = np.repeat(np.arange(10), [100] + [4] * 9)
    student = simulate(identities, 0.5, dim=64)
    teacher = student.copy()
    teacher[:100] = simulate(np.arange(100), 0.5, dim=64)
    verdict = judge_student(teacher, student, identities, QUICK)
    assert verdict.gain > 0.05
    assert not verdict.promoted


@pytest.mark.parametrize(("sizes", "people"), [([8, 8, 8, 1, 1], 3), ([1] * 9, 0)])
def test_too_few_people_keep_the_teacher(simulate, sizes, people):
    identities = np.repeat(np.arange(len(sizes)), sizes)
    verdict = judge_student(simulate(identities, 3.0), simulate(identities, 0.1), identities, QUICK)
    assert verdict.metrics() == {"promoted": 0, "people": people}


def test_no_faces_keep_the_teacher():
    nothing = np.empty((0, 8), np.float32)
    assert not judge_student(nothing, nothing, np.empty(0, np.int64), QUICK).promoted


def test_a_diverged_student_loses(simulate):
    identities = np.arange(60) // 6
    teacher = simulate(identities, 1.0)
    verdict = judge_student(teacher, np.full_like(teacher, np.nan), identities, QUICK)
    assert not verdict.promoted
    assert verdict.student_error == pytest.approx(1)


def test_five_real_people_tell_a_recogniser_from_a_damaged_one(orl_faces, orl_embeddings):
    five = np.isin(orl_faces.identities, np.unique(orl_faces.identities)[:5])
    intact, identities = orl_embeddings[five], orl_faces.identities[five]
    damaged = normalise(intact + np.random.default_rng(0).normal(0, 0.12, intact.shape))
    assert judge_student(damaged, intact, identities, QUICK).promoted
    assert not judge_student(intact, damaged, identities, QUICK).promoted
