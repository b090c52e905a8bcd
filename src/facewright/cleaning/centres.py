"""Centres of identities, scaled so that their scores do not depend on how many faces they have."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.cleaning.config import MIN_FACES
from facewright.similarity.groups import Groups
from facewright.similarity.order import content_order, groups_in_order
from facewright.similarity.vectors import normalise


def _reliability(sizes: IntArray | int, same_person: float) -> FloatArray:
    """Give the cosine expected between the mean of so many faces and the person's true centre."""
    return np.asarray((1 + (1 - same_person) / (same_person * sizes)) ** -0.5, np.float32)


def centre_scores(faces: Embeddings, members: BoolArray, same_person: float) -> FloatArray:
    """Score each face against the centre of two or more `members`, itself left out."""
    total = members.astype(np.float32) @ faces
    dots = faces @ total
    squared_norms = total @ total - members * (2 * dots - 1)
    cosines = (dots - members) / np.sqrt(np.maximum(squared_norms, 1e-6))
    return np.asarray(cosines / _reliability(members.sum() - members, same_person), np.float32)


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
        groups = groups_in_order(identities, where, content_order(embeddings), MIN_FACES)
        vectors = np.empty((len(groups), embeddings.shape[1]), np.float32)
        for group, rows in enumerate(groups):
            vectors[group] = normalise(embeddings[rows].sum(axis=0))
        vectors /= _reliability(groups.sizes, same_person)[:, None]
        return cls(groups, vectors)

    def __len__(self) -> int:
        return len(self.vectors)

    def places(self, identities: IntArray) -> IntArray:
        """Give the row of each identity's centre, or -1 where it has none."""
        places = np.searchsorted(self.groups.labels, identities).clip(max=len(self) - 1)
        return np.where(self.groups.labels[places] == identities, places, -1)
