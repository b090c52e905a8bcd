import numpy as np
import pytest
from pydantic import ValidationError

from facewright.cleaning.config import SplitConfig
from facewright.cleaning.split import Role, assign_roles, suggest_shares
from facewright.errors import UserError


def random_ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, 2**63 - 1, count)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("people", "photos", "validation", "test"),
    [(10, 3, 3, 3), (16, 6, 3, 4), (40, 10, 6, 8), (760, 7, 76, 76), (8000, 100, 400, 400)],
)
def test_shares_hold_out_enough_people_whatever_the_salt(people, photos, validation, test, seed):
    usable, singles = np.split(random_ids(3 * people, seed), [people])
    config = suggest_shares(np.concatenate([usable.repeat(photos), singles]))
    counts = np.bincount(assign_roles(usable, config))
    assert (counts[Role.VALIDATION], counts[Role.TEST]) == (validation, test)


def test_roles_stay_put_as_people_are_added():
    ids, config = random_ids(200), SplitConfig()
    assert np.array_equal(assign_roles(ids, config)[:50], assign_roles(ids[:50], config))


def test_too_small_a_source_is_refused_with_the_number_needed():
    ids = random_ids(30)
    with pytest.raises(UserError, match=r"has 9 people with 3 or more photos.*needs 10"):
        suggest_shares(np.concatenate([ids[:9].repeat(5), ids[9:].repeat(2)]))


def test_shares_must_leave_people_to_train_on():
    with pytest.raises(ValidationError, match="less than 1"):
        SplitConfig(test_share=0.5, validation_share=0.5)
