import math
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.split import Role
from facewright.quality.config import CleanStatistic, QualityConfig, RawStatistic, Rule
from facewright.quality.gate import run_gate
from facewright.quality.statistics import clean_statistics, raw_statistics
from facewright.workspace.layout import STARTER
from facewright.workspace.preflight import load_yaml

RULES = QualityConfig(**load_yaml(STARTER / "conf/quality/default.yaml"))


def failures(statistics, rules):
    return {check.statistic for check in run_gate("test", statistics, rules) if not check.passed}


@pytest.fixture
def cleaned(orl_faces):
    """Everybody kept; a quarter of the people are for testing."""
    decisions = Decisions.undecided(orl_faces.identities, 1)
    decisions.reasons[:] = Reason.KEPT
    person = np.unique(orl_faces.identities, return_inverse=True)[1]
    return decisions, np.where(person < 10, Role.TEST, Role.TRAIN)


def test_a_value_passes_only_inside_its_range():
    values = {"low": 0.99, "edge": 1, "inside": 1.5, "top": 2, "high": 2.01, "undefined": math.nan}
    rules = dict.fromkeys(values, Rule(min=1, max=2))
    assert failures(values, rules) == {"low", "high", "undefined"}


def test_a_limit_of_zero_is_a_limit():
    rules = {"above": Rule(max=0), "below": Rule(min=0), "at": Rule(max=0)}
    assert failures({"above": 1, "below": -1, "at": 0}, rules) == {"above", "below"}


def test_sound_data_passes_both_gates(orl_faces, cleaned):
    raw, clean = raw_statistics(orl_faces), clean_statistics(orl_faces, *cleaned)
    assert (set(raw), set(clean)) == (set(get_args(RawStatistic)), set(get_args(CleanStatistic)))
    assert (raw["people"], clean["training_people"], clean["test_people"]) == (40, 30, 10)
    assert not failures(raw, RULES.raw) | failures(clean, RULES.clean)


def test_an_empty_set_fails_both_gates(orl_faces):
    nothing = np.arange(0)
    empty = replace(orl_faces.select(nothing), manifest=orl_faces.manifest.slice(0, 0))
    assert {"faces", "people", "face_share"} <= failures(raw_statistics(empty), RULES.raw)
    statistics = clean_statistics(empty, Decisions.undecided(nothing, 1), nothing)
    assert failures(statistics, RULES.clean) == set(RULES.clean) - {"people_in_two_roles"}


def test_faces_listed_twice_fail(orl_faces):
    twice = orl_faces.select(np.tile(np.arange(len(orl_faces)), 2))
    assert failures(raw_statistics(twice), RULES.raw) == {
        "repeated_face_ids",
        "repeated_photo_share",
    }


def test_a_test_persons_face_in_training_fails(orl_faces, cleaned):
    decisions, roles = cleaned
    roles[np.flatnonzero(roles == Role.TEST)[0]] = Role.TRAIN
    failed = failures(clean_statistics(orl_faces, decisions, roles), RULES.clean)
    assert failed == {"people_in_two_roles", "fewest_training_faces_per_person"}
