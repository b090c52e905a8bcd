"""Centres of identities, scaled so that their scores do not depend on how many faces they have."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.cleaning.config import MIN_FACES
from facewright.similarity.groups import Groups
from facewright.similarity.order import content_order
from facewright.similarity.vectors import normalise

PLAIN_MEANS = 1.0
"""As `same_person`, leaves every centre at unit length."""


def reliability(sizes: IntArray | int, same_person: float) -> FloatArray:
    """Give the cosine expected between the mean of so many faces and the person's true centre."""
    return np.asarray((1 + (1 - same_person) / (same_person * sizes)) ** -0.5, np.float32)


def centre_scores(faces: Embeddings, members: BoolArray, same_person: float) -> FloatArray:
    """Score each face against the centre of two or more `members`, itself left out."""
    total = members.astype(np.float32) @ faces
    dots = faces @ total
    squared_norms = total @ total - members * (2 * dots - 1)
    cosines = (dots - members) / np.sqrt(np.maximum(squared_norms, 1e-6))
    return np.asarray(cosines / reliability(members.sum() - members, same_person), np.float32)


def _direction(embeddings: Embeddings, rows: IntArray) -> FloatArray:
    faces = embeddings[rows]
    # A sum's rounding depends on its order, which must not be that of the rows.
    return normalise(faces[content_order(faces)].sum(axis=0))


@dataclass(frozen=True, eq=False)
class Centres:
    """One vector per identity.

    The mean of a few faces is a noisy estimate, and scores low against everything. Each unit mean
    is therefore lengthened to make up for its size: two centres of one person then score about 1,
    whether they have three faces or three hundred.
    """

    groups: Groups
    vectors: FloatArray

    @classmethod
    def of(
        cls, embeddings: Embeddings, identities: IntArray, where: BoolArray, same_person: float
    ) -> Self:
        """Average the faces under a mask. `same_person` is the median cosine within a person."""
        groups = Groups.of(identities, where, MIN_FACES)
        vectors = np.empty((len(groups), embeddings.shape[1]), np.float32)
        for group, rows in enumerate(groups):
            vectors[group] = _direction(embeddings, rows)
        vectors /= reliability(groups.sizes, same_person)[:, None]
        return cls(groups, vectors)

    def revised(
        self, embeddings: Embeddings, identities: IntArray, where: BoolArray, same_person: float
    ) -> Self:
        """Give the centres after merges and drops, reading only the identities that changed."""
        if not len(self):
            return self
        groups = Groups.of(identities, where, MIN_FACES)
        places = self.places(groups.labels)
        vectors = self.vectors[places]
        changed = (places < 0) | (self.groups.sizes[places] != groups.sizes)
        for group in np.flatnonzero(changed).tolist():
            rows = groups[group]
            vectors[group] = _direction(embeddings, rows) / reliability(len(rows), same_person)
        return type(self)(groups, vectors)

    def __len__(self) -> int:
        return len(self.vectors)

    def places(self, identities: IntArray) -> IntArray:
        """Give the row of each identity's centre, or -1 where it has none."""
        places = np.searchsorted(self.groups.labels, identities).clip(max=len(self) - 1)
        return np.where(self.groups.labels[places] == identities, places, -1)
