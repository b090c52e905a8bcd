"""Settings for training."""

import math
from typing import Any, Literal

from pydantic import Field, model_validator

from facewright.config import Config, Device, Precision
from facewright.training.presets import PRESETS, Backbone

_BATCH_SIZE = 32
_GPU_EPOCHS = 20
_CPU_EPOCHS = 3
_FEWEST_STEPS = 80
_MOST_STEPS_ON_TWO_CORES = 2000
_GFLOPS_ON_TWO_CORES = 400_000
"""About half an hour's arithmetic."""
_GFLOPS_TO_LOAD_A_FACE = 0.05
_MARGINS = {"arc_margin", "cosine_margin", "adaptive_margin"}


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
    """`teacher` fine-tunes the recogniser at hand. Others start anew, with their own defaults."""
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

    @model_validator(mode="before")
    @classmethod
    def _with_the_backbones_defaults(cls, given: Any) -> Any:
        name = given.get("backbone") if isinstance(given, dict) else None
        if not isinstance(name, str) or name not in PRESETS:
            return given
        preset = PRESETS[name]
        # Margins add up, so one that the user chose must not get the preset's on top.
        skipped = _MARGINS if _MARGINS & given.keys() else set()
        return {k: v for k, v in preset.settings.items() if k not in skipped} | given


def cpu_speed(precision: Precision, cores: int) -> float:
    """Give a CPU's training speed against two cores with bf16. Each further core adds less."""
    return math.pow(cores / 2, 0.7) * (1 if precision == "bf16" else 0.5)


def suggest_steps(
    faces: int, device: Device, precision: Precision, cores: int, config: TrainConfig | None = None
) -> dict[str, int]:
    """Give the steps that suit the backbone and batch size, as final model and as a student."""
    config = config or TrainConfig()
    preset = PRESETS.get(config.backbone)
    speed = cpu_speed(precision, cores)
    if preset:
        seen = preset.epochs * faces
        most = _GFLOPS_ON_TWO_CORES * speed / (3 * preset.gflops + _GFLOPS_TO_LOAD_A_FACE)
    else:
        epochs = _GPU_EPOCHS if device == "cuda" else _CPU_EPOCHS
        seen = max(epochs * faces, _FEWEST_STEPS * _BATCH_SIZE)
        most = min(seen, _MOST_STEPS_ON_TWO_CORES * _BATCH_SIZE) * speed
    steps = max((seen if device == "cuda" else min(seen, most)) / config.batch_size, 1)
    return {"train": math.ceil(steps), "student": math.ceil(steps / 2)}
