"""Settings of IIRC-GAN."""

from pydantic import Field

from facewright.config import Config, Device, Precision
from facewright.training.config import cpu_speed

RUN_DEFAULTS = {"batch_size": 8, "warmup_share": 0.03}
"""The run's settings where the user gives none."""

_FEWEST_STEPS = 1500
_MOST_CPU_STEPS = 10_000
_GPU_STEPS = 100_000
_STEPS_PER_FACE = 2.3


class IircConfig(Config):
    """The networks and the losses. A loss whose weight is 0 is switched off."""

    width: int = Field(default=16, ge=4, le=128)
    """Channels at the U-Net's finest level. Each of its three halvings doubles them."""
    identity_dims: int = Field(default=48, ge=32, le=128)
    """Principal components of the guide's embeddings that make up an identity vector."""
    guided_share: float = Field(default=0.25, gt=0, le=1)
    """The share of each step's new faces that the guide judges. It is the dearest part."""
    adversarial_weight: float = Field(default=0.08, ge=0)
    """How much both branches must fool the discriminator."""
    reconstruction_weight: float = Field(default=5.0, ge=0)
    """How much a face generated from its own identity must match the photo, pixel by pixel."""
    ssim_weight: float = Field(default=1.0, ge=0)
    """How much that face must match the photo in local structure."""
    roughness_weight: float = Field(default=1.5, ge=0)
    """How much streaks and specks cost in a new face. Less gives sharper faces, and more flaws."""
    identity_weight: float = Field(default=0.08, ge=0)
    """How much a new face must show its target identity, in the guide's eyes."""
    separation_weight: float = Field(default=0.15, ge=0)
    """How much a new face must keep away from its original and from every training person."""


def suggest_steps(faces: int, device: Device, precision: Precision, cores: int) -> int:
    """Give the training steps that suit this many training faces on this hardware."""
    if device == "cuda":
        return _GPU_STEPS
    on_two_cores = min(max(_STEPS_PER_FACE * faces, _FEWEST_STEPS), _MOST_CPU_STEPS)
    # Batches this small gain nothing beyond eight cores.
    return int(round(on_two_cores * cpu_speed(precision, min(cores, 8)), -1))
