"""The two ways to start a recogniser: from random weights, or from a teacher's."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from facewright.data.faceset import FaceSet
from facewright.models.gradients import OnnxModule, to_torch
from facewright.progress import progress
from facewright.similarity.groups import Groups
from facewright.training.backbones import BACKBONES, DIM
from facewright.training.batches import to_images
from facewright.training.config import TrainConfig
from facewright.training.loop import autocast, place, seeded
from facewright.training.partial_fc import PartialFC, RowSGD

_MOMENTUM = 0.9
_WEIGHT_DECAY = 5e-4
_SCRATCH_RATE, _SCRATCH_BATCH = 0.1, 512
_FINE_TUNING_RATE = 1.5e-3
_PEOPLE_FOR_FULL_RATE = 600
_FACES_PER_MEAN = 4


class Recipe(NamedTuple):
    """A backbone and a head on the training device, with what will train them."""

    backbone: nn.Module
    head: PartialFC
    optimisers: list[Optimizer]
    learning_rate: float


def from_scratch(people: int, config: TrainConfig) -> Recipe:
    """Start from random weights, with ArcFace's SGD."""
    with seeded(config.seed):
        backbone = BACKBONES[config.backbone]()
        head = PartialFC(0.01 * torch.randn(people, DIM), config.sample_rate)
    place(nn.ModuleList([backbone, head]), config)
    # The rate is linear in large batches. A small batch's noisy gradient is clipped, which has
    # already shortened its step by the square root.
    share = config.batch_size / _SCRATCH_BATCH
    rate = config.learning_rate or _SCRATCH_RATE * max(share, share**0.5)
    optimisers = [
        torch.optim.SGD(backbone.parameters(), rate, _MOMENTUM, weight_decay=_WEIGHT_DECAY),
        RowSGD(head.centres, rate, _MOMENTUM, _WEIGHT_DECAY),
    ]
    return Recipe(backbone, head, optimisers, rate)


@torch.no_grad()
def class_means(teacher: OnnxModule, faces: FaceSet, people: Groups, config: TrainConfig) -> Tensor:
    """Give each person's mean direction, (people, dim), from a few evenly spaced faces."""
    offsets = people.sizes[:, None] * np.arange(_FACES_PER_MEAN) // _FACES_PER_MEAN
    chosen, first = np.unique(people.rows[people.bounds[:-1, None] + offsets], return_index=True)
    labels = torch.from_numpy(first // _FACES_PER_MEAN)
    sums = torch.zeros(len(people), teacher.dim)
    with progress("Placing class centres", len(chosen), "faces") as advance, autocast(config):
        for start in range(0, len(chosen), config.batch_size):
            span = slice(start, start + config.batch_size)
            embeddings = teacher(to_images(faces.crops(chosen[span]), config.device))
            sums.index_add_(0, labels[span], F.normalize(embeddings).cpu())
            advance(len(embeddings))
    return F.normalize(sums)


def from_teacher(teacher: Path, faces: FaceSet, people: Groups, config: TrainConfig) -> Recipe:
    """Start from a teacher's weights and class means, and move them little."""
    backbone = to_torch(teacher)
    place(backbone, config)
    head = PartialFC(class_means(backbone, faces, people, config), config.sample_rate)
    place(head, config)
    # A few people are soon memorised, and further change only loses what the teacher knew.
    caution = min(len(people) / _PEOPLE_FOR_FULL_RATE, 1)
    rate = config.learning_rate or _FINE_TUNING_RATE * caution
    # Folding batch norm into convolutions leaves layers of very different magnitude. Adam at a
    # rate in proportion to each tensor's own changes them all by the same small share.
    groups = [
        {"params": [weights], "lr": rate * weights.square().mean().sqrt().item()}
        for weights in backbone.parameters()
    ]
    optimisers = [torch.optim.Adam(groups), RowSGD(head.centres, rate, _MOMENTUM, 0.0)]
    return Recipe(backbone, head, optimisers, rate)
