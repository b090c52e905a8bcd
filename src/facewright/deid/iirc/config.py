"""Settings of IIRC-GAN."""

from typing import Literal, Self

from pydantic import Field, model_validator

from facewright.config import Config

RUN_DEFAULTS = {"batch_size": 8, "warmup_share": 0.03}
"""The run's settings where the user gives none."""

STEPS_PER_FACE, MOST_CPU_STEPS = 0.5, 2500


class IircConfig(Config):
    """The networks and the losses. A loss whose weight is 0 is switched off."""

    network: Literal["sketch", "plain"] = "sketch"
    """`sketch`: the U-Net corrects a face fitted to the pose. `plain`, the paper's: it draws it."""
    size: int = Field(default=56, ge=32, le=256, multiple_of=8)
    """The pixels across at which the U-Net and the discriminator work. A sketch always has 112."""
    square: int = Field(default=34, ge=1)
    """The side of the `plain` network's mask, in those pixels."""
    width: int = Field(default=16, ge=4, le=128)
    """Channels at both networks' finest level. Each of the first three halvings doubles them."""
    identity_dims: int = Field(default=48, ge=32, le=256)
    """Principal components of the guide's embeddings that make up an identity vector."""
    optimiser: Literal["adam", "rmsprop"] = "adam"
    """The paper's is RMSprop."""
    own_share: float = Field(default=0.25, gt=0, le=1)
    """The share of each step's faces that are also generated as themselves."""
    adversarial_weight: float = Field(default=0.03, ge=0)
    """How much both branches must fool the discriminator."""
    reconstruction_weight: float = Field(default=5.0, ge=0)
    """How much a face generated as itself must match the photo, by mean squared error."""
    own_ssim_weight: float = Field(default=0.5, ge=0)
    """How much that face must match the photo in local structure."""
    new_ssim_weight: float = Field(default=0.25, ge=0)
    """How much a new face must."""
    own_identity_weight: float = Field(default=0.2, ge=0)
    """How much a face generated as itself must show its identity, in the guide's eyes."""
    new_identity_weight: float = Field(default=1.0, ge=0)
    """How much a new face must show the rotated identity."""
    distance_weight: float = Field(default=0.05, ge=0)
    """How much the two must be as far apart as their identity vectors are."""
    separation_weight: float = Field(default=0.3, ge=0)
    """How much a new face must keep away from its original and from every training person."""
    tone_weight: float = Field(default=5.0, ge=0)
    """How much a new face must have the photo's light and colour."""
    seam_weight: float = Field(default=1.0, ge=0)
    """How much a new face must continue the photo, just inside its mask."""
    roughness_weight: float = Field(default=0.2, ge=0)
    """How much streaks and specks cost in what the U-Net draws."""
    straying_weight: float = Field(default=0.12, ge=0)
    """How much it costs to exaggerate a sketch. Less gives more distinct faces, and odder ones."""

    @model_validator(mode="after")
    def _square_covers_the_face(self) -> Self:
        if self.network == "plain" and not 0.6 <= self.square / self.size <= 0.9:
            raise ValueError(
                f"square is {self.square} of size {self.size}. It must be from 0.6 of the size, "
                "to cover the eyes and the mouth, to 0.9. The paper has 78 of 128"
            )
        return self
