"""Who may teach a student, and who may judge one."""

from dataclasses import replace

import numpy as np
import pytest

from facewright.cleaning.cast import cast_round
from facewright.cleaning.contest import ContestConfig, FinishedRound, contest, student_settings
from facewright.cleaning.decisions import Reason
from facewright.cleaning.overlap import remove_overlap
from facewright.cleaning.overrides import Overrides
from facewright.cleaning.split import Role
from facewright.similarity.vectors import normalise
from facewright.training.config import TrainConfig

CONFIG = ContestConfig()
VALIDATION_PEOPLE, ALIAS = 10, 1


@pytest.fixture(scope="module")
def aliased(orl_faces):
    """ORL with its roles, where a test person is also in validation under the label ALIAS."""
    people = np.unique(orl_faces.identities, return_inverse=True)[1]
    roles = np.select([people < 6, people < 6 + VALIDATION_PEOPLE], [Role.TEST, Role.VALIDATION])
    labels, half = orl_faces.identities.copy(), np.flatnonzero(people == 0)[::2]
    labels[half], roles[half] = ALIAS, Role.VALIDATION
    return orl_faces.relabel(labels), roles


def finish(aliased, embeddings):
    faces, roles = aliased
    decisions, calibration = cast_round(faces, embeddings, roles, CONFIG.clean, 1, None)
    return FinishedRound(faces, roles, embeddings, decisions, calibration.metrics())


@pytest.fixture(scope="module")
def last(aliased, orl_embeddings):
    return finish(aliased, orl_embeddings)


def test_a_test_person_leaves_validation_and_has_no_say(last):
    alias = last.faces.identities == ALIAS
    assert last.decisions.verified[alias].all()
    assert np.array_equal(last.apart.reasons == Reason.OVERLAP, alias)
    assert contest(last, last.embeddings, CONFIG).people == VALIDATION_PEOPLE


def test_nor_with_faces_that_only_the_student_keeps(last):
    decisions = last.decisions.copy()
    decisions.record(np.flatnonzero(last.faces.identities == ALIAS)[:2], Reason.OUTLIER)
    verdict = contest(replace(last, decisions=decisions), last.embeddings, CONFIG)
    assert verdict.people == VALIDATION_PEOPLE


def test_labels_declared_to_be_two_people_both_stay(last):
    twin = int(last.apart.compared_with[last.faces.identities == ALIAS][0])
    chosen = Overrides(never_merge=frozenset({(ALIAS, twin)}))
    after = remove_overlap(last.embeddings, last.decisions, last.roles, last.thresholds, chosen)
    assert np.array_equal(after.reasons, last.decisions.reasons)


def test_only_the_better_model_wins(aliased, last):
    rng = np.random.default_rng(0)
    blurred = normalise(last.embeddings + rng.normal(0, 0.04, last.embeddings.shape))
    useless = normalise(rng.normal(size=blurred.shape))
    assert contest(finish(aliased, blurred), last.embeddings, CONFIG).promoted
    for rival in (blurred, useless, last.embeddings):
        assert not contest(last, rival, CONFIG).promoted


def test_only_an_unset_rate_follows_a_weak_teacher():
    assert student_settings(TrainConfig(), 1.2).learning_rate > 0
    for config, separation in [
        (TrainConfig(), 2.2),
        (TrainConfig(learning_rate=1e-5), 1.2),
        (TrainConfig(backbone="iresnet18"), 1.2),
    ]:
        assert student_settings(config, separation) == config
