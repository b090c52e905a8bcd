"""Settings of CIAGAN."""

from typing import Literal

from pydantic import Field

from facewright.config import Config

RUN_DEFAULTS = {"batch_size": 8, "warmup_share": 0.03}
"""The run's settings where the user gives none."""

STEPS_PER_FACE, MOST_CPU_STEPS = 1, 2000


class CiaganConfig(Config):
    """The networks and the losses. A loss whose weight is 0 is switched off."""

    size: Literal[32, 64, 128] = 32
    """The networks' resolution in pixels. The paper's is 128."""
    width: int = Field(default=12, ge=4, le=128)
    """Channels at the finest level. Each halving doubles them, up to 8 times. The paper has 32."""
    prior: bool = True
    """Correct a sketch of the new face, in place of drawing it from nothing. Not for bodies."""
    siamese: Literal["guide", "own"] = "guide"
    """The identity discriminator's trunk: the pack's recogniser, frozen, or a network of its own,
    as in the paper. Bodies always get their own."""
    identities: int = Field(default=1200, ge=6)
    """The most people to train on and to mix: those with the most photos."""
    photos_per_identity: int = Field(default=30, ge=2)
    """The most photos of one person to train on."""
    mixed: int = Field(default=12, ge=3, le=32)
    """Training identities in each new one, but never more than half of them."""
    code_dims: int = Field(default=48, ge=8, le=128)
    """The length of the code that the generator's first layer makes of a mixture."""
    pretraining_share: float = Field(default=0.05, gt=0, le=1)
    """Steps of Proxy-NCA before the GAN starts, as a share of its steps."""
    adversarial_weight: float = Field(default=0.02, ge=0)
    """How much a new face must fool the least-squares discriminator."""
    identity_weight: float = Field(default=0.15, ge=0)
    """How much the identity discriminator must see the target in it, and not the original."""
    separation_weight: float = Field(default=0.05, ge=0)
    """How much a mixture must keep away from every training identity."""
    reconstruction_weight: float = Field(default=2.0, ge=0)
    """How much a face with its own identity must have the photo's light. The paper has none."""
