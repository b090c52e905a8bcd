"""Settings for training."""

import math
from typing import Literal

from pydantic import Field

from facewright.config import Config, Device, Precision

Backbone = Literal["teacher", "mobilefacenet", "iresnet18", "iresnet34", "iresnet50", "iresnet100"]

_BATCH_SIZE = 32
_GPU_EPOCHS = 20
_CPU_EPOCHS = 3
_FEWEST_STEPS = 80
_MOST_STEPS_ON_TWO_CORES = 2000


class RunConfig(Config):
    """What every training run has, whatever it trains."""

    steps: int = Field(default=1000, ge=1)
    """Optimiser steps, unless `epochs` is set."""
    epochs: float | None = Field(default=None, gt=0)
    """Passes over the training faces, from which the steps then follow."""
    batch_size: int = Field(default=_BATCH_SIZE, ge=2)
    """Faces in each step, over all ranks together."""
    faces_per_pass: int | None = Field(default=None, ge=4)
    """The most faces that a rank holds at once. Gradients accumulate until the batch is full."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The rate at the end of the warm-up. Unset: the one that suits the network."""
    warmup_share: float = Field(default=0.1, ge=0, lt=1)
    """The share of the steps over which the rate rises. It then falls linearly towards zero."""
    clip_norm: float = Field(default=5.0, gt=0)
    """Each optimiser's gradient is scaled down to at most this norm."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Decides the first weights, the order of the faces and their augmentation."""
    device: Device = "cpu"
    """Where to train."""
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    """bf16 is faster where the hardware has it; fp16 suits GPUs without. Weights stay float32."""
    checkpoint_seconds: float = Field(default=60.0, ge=0)
    """Time between checkpoints. It has no effect on the result."""

    def steps_for(self, faces: int) -> int:
        """Give the length of a run on this many faces."""
        return math.ceil(self.epochs * faces / self.batch_size) if self.epochs else self.steps


class TrainConfig(RunConfig):
    """A recogniser, trained with a margin softmax."""

    backbone: Backbone = "teacher"
    """`teacher` fine-tunes the recogniser at hand. The others start from random weights."""
    arc_margin: float = Field(default=0.5, ge=0, le=1.5)
    """ArcFace's margin: radians added to the angle between a face and its own centre."""
    cosine_margin: float = Field(default=0.0, ge=0, le=1)
    """CosFace's margin: subtracted from the cosine between a face and its own centre."""
    adaptive_margin: float = Field(default=0.0, ge=0, le=1)
    """AdaFace's margin, which follows each face's quality. Use 0.4, with the other margins at 0."""
    scale: float = Field(default=64.0, gt=0)
    """What cosines are multiplied by before the softmax."""
    sample_rate: float = Field(default=1.0, gt=0, le=1)
    """The share of class centres that each step scores. 0.1 suits 100,000 people or more."""
    sub_centres: int = Field(default=1, ge=1, le=16)
    """Centres for each person, of which a face meets the nearest. 3 tolerates wrong labels."""
    interclass_filter: float = Field(default=1.0, gt=0, le=1)
    """Other people's centres above this cosine are ignored. 0.4 tolerates split identities."""
    jitter: float = Field(default=0.0, ge=0, le=2)
    """How strongly each face's geometry and lighting are varied."""
    mask_share: float = Field(default=0.0, ge=0, le=1)
    """The share of faces that are given a synthetic mask."""
    compile: bool = False
    """Run the backbone through torch.compile, which takes minutes to start."""
    validations: int = Field(default=10, ge=0, le=50)
    """How many times held-out faces are scored during the run. It has no effect on the result."""


def cpu_speed(precision: Precision, cores: int) -> float:
    """Give a CPU's training speed against two cores with bf16. Each further core adds less."""
    return math.pow(cores / 2, 0.7) * (1 if precision == "bf16" else 0.5)


def suggest_steps(faces: int, device: Device, precision: Precision, cores: int) -> dict[str, int]:
    """Give the steps, at the default batch size, for the final model and for each student."""
    epoch = faces / _BATCH_SIZE
    if device == "cuda":
        steps = max(_GPU_EPOCHS * epoch, _FEWEST_STEPS)
    else:
        speed = cpu_speed(precision, cores)
        wanted = max(_CPU_EPOCHS * epoch, _FEWEST_STEPS)
        steps = min(wanted * min(speed, 1), _MOST_STEPS_ON_TWO_CORES * speed)
    return {"train": math.ceil(steps), "student": math.ceil(steps / 2)}
