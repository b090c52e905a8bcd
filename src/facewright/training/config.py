"""Settings for training."""

from pydantic import Field

from facewright.config import Config, Device, Precision


class RunConfig(Config):
    """What every training run has, whatever it trains."""

    steps: int = Field(default=1000, ge=1)
    """Optimiser steps."""
    batch_size: int = Field(default=64, ge=2)
    """Faces in each step."""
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
    precision: Precision = "fp32"
    """bf16 is faster where the hardware has it. Weights are float32 either way."""
    checkpoint_seconds: float = Field(default=60.0, ge=0)
    """Time between checkpoints. It has no effect on the result."""
