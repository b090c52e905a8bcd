"""Identity vectors: the guide's embeddings in their whitened principal components.

This is personal data, and lives only in memory during training.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.arrays import Embeddings, IntArray
from facewright.data.faceset import FaceSet
from facewright.deid.networks import SIZE, halve
from facewright.similarity.groups import Groups
from facewright.training.batches import to_images

_MOST_FACES = 4096
_FACES_PER_PERSON = 10
_FACES_PER_READ = 256
_LEAST_SPREAD = 1e-4
_RIDGE = 20.0
"""In faces: a sketch fitted to few faces is drawn towards the average one."""


class IdentitySpace(NamedTuple):
    """Embeddings fill a narrow cone. In these coordinates, any direction is a plausible person."""

    mean: Tensor
    axes: Tensor
    """(dims, embedding dim) unit rows."""
    spreads: Tensor
    people: Tensor
    """(people, embedding dim) the direction of each sampled person from the mean."""

    def vectors(self, embeddings: Tensor) -> Tensor:
        """Give the identity vectors of embeddings."""
        return (embeddings - self.mean) @ self.axes.T / self.spreads

    def direction(self, embeddings: Tensor) -> Tensor:
        """Give the unit direction of embeddings from the mean, where cosines spread widely."""
        return F.normalize(embeddings - self.mean)

    def target_direction(self, vectors: Tensor) -> Tensor:
        """Give the direction of the embeddings that identity vectors stand for."""
        return F.normalize(vectors * self.spreads @ self.axes)


def sample_faces(identities: IntArray, seed: int) -> IntArray:
    """Pick a bounded number of faces, among which no much-photographed person dominates."""
    generator = np.random.default_rng(seed)
    groups = Groups.of(identities, np.ones(len(identities), bool))
    chosen = generator.permutation(len(groups))[:_MOST_FACES]
    rows = [generator.permutation(groups[person])[:_FACES_PER_PERSON] for person in chosen]
    return np.concatenate(rows)[:_MOST_FACES]


def fit_space(embeddings: Embeddings, identities: IntArray, dims: int) -> IdentitySpace:
    """Find the `dims` directions in which a sample's embeddings vary most."""
    sample = torch.tensor(embeddings)
    mean = sample.mean(0)
    variances, axes = torch.linalg.eigh(torch.cov(sample.T))
    spreads = variances.flip(0)[:dims].clamp(min=_LEAST_SPREAD**2).sqrt()
    distinct, person = np.unique(identities, return_inverse=True)
    sums = torch.zeros(len(distinct), len(mean)).index_add(0, torch.tensor(person), sample - mean)
    return IdentitySpace(mean, axes.T.flip(0)[:dims], spreads, F.normalize(sums))


def fit_sketches(faces: FaceSet, vectors: Tensor) -> Tensor:
    """Regress halved crops on their identity vectors, giving (1 + dims, 3, 56, 56)."""
    design = F.pad(vectors, (1, 0), value=1.0)
    moments = torch.zeros(design.shape[1], 3 * SIZE * SIZE)
    for rows in torch.arange(len(faces)).split(_FACES_PER_READ):
        moments += design[rows].T @ halve(to_images(faces.crops(rows.numpy()))).flatten(1)
    ridge = torch.diag(F.pad(torch.full((vectors.shape[1],), _RIDGE), (1, 0)))
    sketches: Tensor = torch.linalg.solve(design.T @ design + ridge, moments)
    sketches = sketches.reshape(-1, 3, SIZE, SIZE)
    # Pose and the side of the light belong to the photo, not to the person.
    return (sketches + sketches.flip(3)) / 2
