"""Settings for cleaning. None is a cosine: those are derived from each teacher's own scores."""

from typing import Self

from pydantic import Field, model_validator

from facewright.config import Config

MIN_FACES = 3
"""The fewest distinct photos that can vouch for each other."""
MIN_LABELS = 3
"""The fewest such labels from which thresholds can be derived."""


class DeduplicateConfig(Config):
    """What counts as a copy of a photo."""

    copy_difference: float = Field(default=0.2, ge=0, le=1)
    """Two registered crops are copies if no patch differs by more than this share of contrast."""


class CleanConfig(DeduplicateConfig):
    """One round of CAST."""

    min_samples: int = Field(default=3, ge=2, le=100)
    """DBSCAN's neighbours, the face itself included, that make a face the core of a cluster."""
    merge: bool = True
    """Merge labels that are one person, and drop the smaller of two that may be."""
    move: bool = True
    """Move a face that does not fit its label to the person whom it certainly shows."""


class SplitConfig(Config):
    """How many people are held out of training."""

    test_share: float = Field(default=0.1, gt=0, lt=1)
    """The share of identity ids kept for the final evaluation."""
    validation_share: float = Field(default=0.1, gt=0, lt=1)
    """The share of identity ids kept for judging students."""

    @model_validator(mode="after")
    def _leave_people_to_train_on(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("test_share and validation_share must add up to less than 1")
        return self
