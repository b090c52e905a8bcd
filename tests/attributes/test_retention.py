import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binomtest, fisher_exact

from facewright.attributes.retention import group_retention
from facewright.cleaning.decisions import Decisions, Reason


def retention(people, groups, lost, reason=Reason.OUTLIER, name="gender"):
    decisions = Decisions.undecided(people, 1)
    decisions.record(np.flatnonzero(lost), reason)
    values = np.array(["female", "male"])[groups.astype(int)]
    return group_retention(pa.table({name: values}), decisions)


def simulate(rng, men, whole_person, per_face, extra=0.0):
    """Give 200 people with very unequal numbers of faces, who lose single faces or all of them."""
    people = np.arange(200).repeat(np.ceil(rng.lognormal(2, 1, 200)).astype(int))
    male = people < men
    lost = (rng.random(200) < whole_person)[people]
    return people, male, lost | (rng.random(len(people)) < per_face + extra * male)


def warned(groups):
    return [group.value for group in groups if group.verdict == "harder"]


@pytest.mark.parametrize("men", [12, 100])
@pytest.mark.parametrize(("whole_person", "per_face"), [(0.1, 0.05), (0.03, 0), (0, 0.2)])
def test_even_cleaning_seldom_raises_an_alarm(men, whole_person, per_face):
    rng = np.random.default_rng(0)
    trials = (simulate(rng, men, whole_person, per_face) for _ in range(200))
    assert np.mean([bool(warned(retention(*trial))) for trial in trials]) <= 0.06


def test_a_group_that_loses_more_is_found():
    rng = np.random.default_rng(0)
    trials = (simulate(rng, 60, 0, 0.05, extra=0.08) for _ in range(50))
    assert np.mean([warned(retention(*trial)) == ["male"] for trial in trials]) >= 0.9


def test_one_person_with_many_faces_is_no_alarm_though_counting_faces_would_be():
    people = np.r_[np.zeros(200, int), np.arange(1, 60).repeat(10)]
    male, lost = people < 30, people == 0
    table = [[np.sum((male == a) & (lost == b)) for a in (0, 1)] for b in (0, 1)]
    assert fisher_exact(table).pvalue < 1e-9
    assert not warned(retention(people, male, lost))


def test_a_tiny_group_is_shown_but_never_an_alarm():
    people = np.arange(100).repeat(10)
    men = retention(people, people < 9, people < 9)[1]
    assert (men.people, men.kept, men.others, men.verdict) == (9, 0, 1, "too_few")


def test_with_one_face_each_the_interval_is_the_exact_binomial_one():
    people = np.arange(100)
    women = retention(people, people >= 60, people % 6 == 0)[0]
    assert (women.low, women.high) == pytest.approx(binomtest(50, 60).proportion_ci())


def test_copies_are_no_loss_and_a_private_column_is_not_shown():
    people = np.arange(100).repeat(4)
    lost = (people < 50) & (np.arange(400) % 2 == 0)
    assert [group.kept for group in retention(people, people < 50, lost, Reason.DUPLICATE)] == [
        1,
        1,
    ]
    assert retention(people, people < 50, lost, name="town") == []
