"""The generator's starting point: a face that is linear in the identity vector."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.data.faceset import FaceSet
from facewright.deid.batches import spans
from facewright.deid.iirc.networks import EYES_TO_MOUTH, SIZE, halve
from facewright.training.batches import to_images

_RIDGE_FACES = 300.0
"""A sketch fitted to few faces is drawn towards the average one, which limits ghosts."""
_SHARPENING = 1.2


def _frontal_weights(images: Tensor) -> Tensor:
    """Weigh symmetric faces most, with a mean of 1. Turned ones would blur an average."""
    edges = images[EYES_TO_MOUTH].mean(1).diff(dim=1)
    symmetry = F.cosine_similarity(edges.flatten(1), edges.flip(2).flatten(1))
    weights = (symmetry.argsort(stable=True).argsort() + 1.0) ** 3
    return weights / weights.mean()


def fit_sketches(faces: FaceSet, vectors: Tensor) -> Tensor:
    """Regress halved crops on their identity vectors, giving (1 + dims, 3, 56, 56)."""
    images = torch.empty(len(faces), 3, SIZE, SIZE)
    for rows in spans(len(faces)):
        images[rows] = halve(to_images(faces.crops(np.arange(len(faces))[rows])))
    design = F.pad(vectors, (1, 0), value=1.0)
    weighted = design.T * _frontal_weights(images)
    ridge = torch.diag(F.pad(torch.full(vectors.shape[1:], _RIDGE_FACES), (1, 0)))
    sketches: Tensor = torch.linalg.solve(weighted @ design + ridge, weighted @ images.flatten(1))
    sketches = sketches.reshape(-1, 3, SIZE, SIZE)
    # Pose and the side of the light belong to the photo, not to the person.
    sketches = (sketches + sketches.flip(3)) / 2
    blurred = F.avg_pool2d(sketches[:1], 3, stride=1, padding=1, count_include_pad=False)
    return torch.cat([sketches[:1] + _SHARPENING * (sketches[:1] - blurred), sketches[1:]])
