"""Holds people out of training by their ids, so that nobody changes role as the data grows."""

from enum import IntEnum

import numpy as np

from facewright.arrays import IntArray
from facewright.cleaning.config import MIN_FACES, SplitConfig
from facewright.data.ids import position
from facewright.errors import UserError

# Three held-out people still give impostor pairs when cleaning removes one; four calibrate.
_FEWEST_HELD_OUT = 3
_FEWEST_PEOPLE = 2 * _FEWEST_HELD_OUT + 4
# The size of the FRUITS test set. All-pairs evaluation grows with the square of this.
_MOST_PHOTOS_HELD_OUT = 40_000


class Role(IntEnum):
    """What a person's faces are used for."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


def assign_roles(identities: IntArray, config: SplitConfig) -> IntArray:
    """Give each face the role of its identity."""
    places = position(identities)
    roles = np.full(len(identities), Role.TRAIN, np.int64)
    roles[places >= 1 - config.validation_share] = Role.VALIDATION
    roles[places < config.test_share] = Role.TEST
    return roles


def suggest_shares(identities: IntArray) -> SplitConfig:
    """Choose shares, from one identity id per photo, that hold out enough people to score.

    That is a tenth of the people with three or more photos: more of a small set, less of a huge.
    """
    ids, photos = np.unique(identities, return_counts=True)
    usable = photos >= MIN_FACES
    places = position(ids[usable])
    people = len(places)
    if people < _FEWEST_PEOPLE:
        raise UserError(
            f"The source has {people} people with {MIN_FACES} or more photos, and the pipeline "
            f"needs {_FEWEST_PEOPLE}: some to train on, some to judge students, some to test. "
            "Add people or photos, in one folder per person."
        )
    tenth = min(people / 10, _MOST_PHOTOS_HELD_OUT / photos[usable].mean())
    test = round(max(_FEWEST_HELD_OUT, min(8, people / 4.5), tenth))
    validation = round(max(_FEWEST_HELD_OUT, min(6, people / 6), tenth))
    between = (places[:-1] + places[1:]) / 2
    return SplitConfig(
        test_share=float(between[test - 1]), validation_share=float(1 - between[-validation])
    )
