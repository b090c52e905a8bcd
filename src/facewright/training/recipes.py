"""The two ways to start a recogniser: from random weights, or from a teacher's."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn
from torch.optim import Optimizer

from facewright.models.gradients import to_torch
from facewright.training.backbones import BACKBONES, DIM
from facewright.training.config import TrainConfig
from facewright.training.step import place, seeded

_MOMENTUM = 0.9
_WEIGHT_DECAY = 5e-4
_SCRATCH_RATE, _SCRATCH_BATCH = 0.1, 512
_FINE_TUNING_RATE = 1.5e-3
_PEOPLE_FOR_FULL_RATE = 600


class Recipe(NamedTuple):
    """A backbone on the training device, with what will train it."""

    backbone: nn.Module
    dim: int
    optimisers: list[Optimizer]
    learning_rate: float
    centre_rate: float
    """The peak rate of the class centres, which SGD moves."""
    pretrained: bool
    """Whether class centres start at the backbone's own means, and take no weight decay."""


def from_scratch(config: TrainConfig) -> Recipe:
    """Start from random weights, with ArcFace's SGD."""
    with seeded(config.seed):
        backbone = BACKBONES[config.backbone]()
    place(backbone, config)
    # The rate is linear in large batches. A small batch's noisy gradient is clipped, which has
    # already shortened its step by the square root.
    share = config.batch_size / _SCRATCH_BATCH
    rate = config.learning_rate or _SCRATCH_RATE * max(share, share**0.5)
    optimiser = torch.optim.SGD(backbone.parameters(), rate, _MOMENTUM, weight_decay=_WEIGHT_DECAY)
    return Recipe(backbone, DIM, [optimiser], rate, rate, pretrained=False)


def from_teacher(teacher: Path, people: int, config: TrainConfig) -> Recipe:
    """Start from a teacher's weights, and move them little."""
    backbone = to_torch(teacher)
    place(backbone, config)
    # A few people are soon memorised, and further change only loses what the teacher knew.
    caution = min(people / _PEOPLE_FOR_FULL_RATE, 1)
    rate = config.learning_rate or _FINE_TUNING_RATE * caution
    # Folding batch norm into convolutions leaves layers of very different magnitude. Adam at a
    # rate in proportion to each tensor's own changes them all by the same small share.
    groups = [
        {"params": [weights], "lr": rate * weights.square().mean().sqrt().item()}
        for weights in backbone.parameters()
    ]
    return Recipe(backbone, backbone.dim, [torch.optim.Adam(groups)], rate, rate, pretrained=True)
