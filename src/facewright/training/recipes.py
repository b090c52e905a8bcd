"""The two ways to start a recogniser: from random weights, or from a teacher's."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn
from torch.optim import Optimizer

from facewright.models.gradients import to_torch
from facewright.training.backbones import build_backbone
from facewright.training.config import TrainConfig
from facewright.training.muon import Muon
from facewright.training.presets import PRESETS, Preset
from facewright.training.step import place, seeded

_MOMENTUM = 0.9
_SCRATCH_RATES = {"sgd": (0.1, 512), "adamw": (1e-3, 2048), "muon": (0.02, 128)}
"""Each optimiser's peak rate, and the batch size that it goes with."""
_CENTRE_RATE = 0.1
_ADAM_BESIDE_MUON = 0.15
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


def _scratch_rate(preset: Preset, batch_size: int) -> float:
    rate, usual_batch = _SCRATCH_RATES[preset.optimiser]
    share = batch_size / usual_batch
    # SGD's rate is linear in large batches. A small batch's noisy gradient is clipped, which has
    # already shortened its step by the square root, and the others normalise theirs always.
    return rate * (max(share, math.sqrt(share)) if preset.optimiser == "sgd" else math.sqrt(share))


def _scratch_optimisers(
    backbone: nn.Module, preset: Preset, rate: float, config: TrainConfig
) -> list[Optimizer]:
    weights = [tensor for tensor in backbone.parameters() if tensor.requires_grad]
    matrices = [tensor for tensor in weights if tensor.dim() in (2, 4)]
    others = [tensor for tensor in weights if tensor.dim() not in (2, 4)]
    match preset.optimiser:
        case "sgd":
            return [torch.optim.SGD(weights, rate, _MOMENTUM, weight_decay=5e-4, fused=True)]
        case "adamw":
            groups = [
                {"params": tensors, "weight_decay": decay}
                for tensors, decay in ((matrices, 0.1), (others, 0.0))
            ]
            return [torch.optim.AdamW(groups, rate, fused=True)]
        case "muon":
            precision = torch.bfloat16 if config.precision == "bf16" else torch.float32
            return [
                Muon(matrices, rate, weight_decay=0.2, precision=precision),
                torch.optim.Adam(others, _ADAM_BESIDE_MUON * rate, fused=True),
            ]


def from_scratch(config: TrainConfig) -> Recipe:
    """Start from random weights, with the optimiser that the backbone needs."""
    preset = PRESETS[config.backbone]
    with seeded(config.seed):
        backbone = build_backbone(config.backbone)
    place(backbone, config)
    rate = config.learning_rate or _scratch_rate(preset, config.batch_size)
    # The centres move by SGD whatever moves the backbone.
    centre_rate = rate * _CENTRE_RATE / _SCRATCH_RATES[preset.optimiser][0]
    optimisers = _scratch_optimisers(backbone, preset, rate, config)
    return Recipe(backbone, preset.dim, optimisers, rate, centre_rate, pretrained=False)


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
