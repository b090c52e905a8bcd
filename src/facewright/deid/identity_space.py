"""Identity vectors: the guide's embeddings in their whitened principal components.

This is personal data, and lives only in memory during training.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.arrays import Embeddings, IntArray
from facewright.similarity.groups import Groups

_MOST_FACES = 4096
_FACES_PER_PERSON = 10
_LEAST_SPREAD = 1e-4


class IdentitySpace(NamedTuple):
    """Embeddings fill a narrow cone. In these coordinates, any direction is a plausible person."""

    mean: Tensor
    axes: Tensor
    """(dims, embedding dim) unit rows."""
    spreads: Tensor
    real: Tensor
    """(faces, embedding dim) the sample that the space was fitted to."""
    lookalike: Tensor
    """The usual cosine of a real face to its nearest stranger."""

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


def fit_space(
    embeddings: Embeddings, identities: IntArray, dims: int, without: Tensor | None = None
) -> IdentitySpace:
    """Find the `dims` directions in which a sample's embeddings vary most, across `without`."""
    sample = torch.tensor(embeddings)
    mean = sample.mean(0)
    unwanted = torch.zeros_like(mean) if without is None else F.normalize(without, dim=0)
    variances, axes = torch.linalg.eigh(torch.cov(sample.T - unwanted.outer(sample @ unwanted)))
    spreads = variances.flip(0)[:dims].clamp(min=_LEAST_SPREAD**2).sqrt()
    person = torch.tensor(identities)
    strangers = (sample @ sample.T).masked_fill_(person[:, None] == person, -1)
    return IdentitySpace(mean, axes.T.flip(0)[:dims], spreads, sample, strangers.amax(1).median())
