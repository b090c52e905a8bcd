"""The faces on which an audit spends its time."""

import numpy as np

from facewright.arrays import BoolArray, IntArray
from facewright.similarity.groups import Groups

_PHOTOS_PER_PERSON = 10


def _by_priority(identities: IntArray, where: BoolArray, most: int) -> IntArray:
    """Draw people, with a few photos each. Those with one photo, who show least, come last."""
    random, people = np.random.default_rng(0), Groups.of(identities, where)
    order = random.permutation(len(people))
    order = order[np.argsort(people.sizes[order] < 2, kind="stable")][:most]
    rows = [random.permutation(people[person])[:_PHOTOS_PER_PERSON] for person in order]
    return np.concatenate([np.empty(0, np.int64), *rows])[:most]


def sample_people(identities: IntArray, unseen: BoolArray, most: int) -> IntArray:
    """Give at most so many rows, ascending. The `unseen` people get half, however few they are."""
    ours, others = (_by_priority(identities, where, most) for where in (unseen, ~unseen))
    ours = ours[: max(most // 2, most - len(others))]
    return np.sort(np.concatenate([ours, others[: most - len(ours)]]))


def spread_over_people(identities: IntArray, most: int) -> IntArray:
    """Give at most so many rows: one of each person, in random order, before anybody's second."""
    order = np.random.default_rng(0).permutation(len(identities))
    people = Groups.of(identities[order], np.ones(len(order), bool))
    turns = np.empty(len(order), np.int64)
    turns[people.rows] = np.arange(len(order)) - np.repeat(people.bounds[:-1], people.sizes)
    return order[np.argsort(turns, kind="stable")[:most]]
