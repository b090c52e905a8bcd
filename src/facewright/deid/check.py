"""The fail-closed check: which faces cannot be drawn, and which new ones match the real person."""

from typing import NamedTuple

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.errors import UserError
from facewright.models.pose import head_pose
from facewright.similarity.blocks import cross_blocks
from facewright.similarity.groups import Groups

MOST_YAW, MOST_PITCH = 50, 45
"""Degrees. Further round, the nose and chin stand out of the part that a generator replaces."""
_SAMPLE = 4096


class Matches(NamedTuple):
    """Which new faces match, row for row."""

    original: BoolArray
    other_photo: BoolArray
    threshold: float
    """The cosine above which a face matches one photo."""


def too_turned(landmarks: FloatArray) -> BoolArray:
    """Say which of (faces, 5, 2) landmarks show a head that no generator can draw."""
    yaw, pitch, _ = np.abs(head_pose(landmarks)).T
    return np.asarray(~((yaw <= MOST_YAW) & (pitch <= MOST_PITCH)))


def _best_strangers(
    new: Embeddings, originals: Embeddings, identities: IntArray, rate: float
) -> FloatArray:
    """Give, descending, the top `rate` of the scores of new faces against other people's photos."""

    def sample(vectors: Embeddings) -> IntArray:
        rows = np.flatnonzero(vectors.any(axis=1))
        return rows[:: len(rows) // _SAMPLE + 1]

    left, right = sample(new), sample(originals)
    scores = (new[left] @ originals[right].T)[identities[left, None] != identities[right]]
    if not len(scores):
        raise UserError(
            "The new faces cannot be checked, as there are no other people to compare them with. "
            "Add people to the source."
        )
    first = len(scores) - 1 - int(rate * len(scores))
    return np.sort(np.partition(scores, first)[first:])[::-1]


def find_matches(
    new: Embeddings, originals: Embeddings, identities: IntArray, rate: float
) -> Matches:
    """Compare each new face with its original, and with its person's other photos.

    A stranger passes either test at `rate`. So the more photos a person has, the higher the score
    that one of them must reach: otherwise one in 500 would match by chance alone.
    Rows of `new` that are zero stand for faces that were not drawn, and match nothing.
    """
    drawn = new.any(axis=1)
    own, other = np.zeros(len(new), bool), np.zeros(len(new), bool)
    if not drawn.any():
        return Matches(own, other, 1.0)
    strangers = _best_strangers(new, originals, identities, rate)
    for rows in Groups.of(identities, np.ones(len(new), bool)):
        of_many = strangers[(len(strangers) - 1) // max(len(rows) - 1, 1)]
        for block in cross_blocks(new[rows], originals[rows]):
            faces, is_own = rows[block.rows], rows[block.rows, None] == rows[block.columns]
            own[faces] |= ((block.scores > strangers[-1]) & is_own).any(axis=1)
            other[faces] |= ((block.scores > of_many) & ~is_own).any(axis=1)
    return Matches(own & drawn, other & drawn, float(strangers[-1]))
