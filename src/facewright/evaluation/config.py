"""Settings for evaluation and for the promotion gate."""

from pydantic import Field

from facewright.config import Config

TRACKS_MS = (100, 500, 1000)


class EvaluateConfig(Config):
    """How a recogniser is measured on held-out people."""

    resamples: int = Field(1000, ge=100, le=10_000)
    """Bootstrap resamples of the identities behind each interval."""
    confidence: float = Field(0.95, ge=0.5, le=0.999)
    """The confidence level of the intervals."""
    min_group_people: int = Field(5, ge=2, le=10_000)
    """A group with fewer people who have two faces stays out of the fairness summaries."""
    synthetic_masks: bool = False
    """Draw a mask on every second face, and score those against the others as a subset."""
    latency_images: int = Field(50, ge=1, le=10_000)
    """Images timed for the FRUITS latency, after a warm-up."""


class Pooling(Config):
    """How a face counts in its IJB template. The defaults are InsightFace's."""

    flip: bool = True
    """Add the vector of the face's mirror image."""
    norm: bool = True
    """Keep each vector's length, which weights it, in place of scaling it to 1."""
    detector_score: bool = True
    """Weight each face by its detector's score."""


class PromotionConfig(Config):
    """When a student takes the place of its teacher."""

    error_rate: float = Field(0.05, ge=0.001, le=0.2)
    """The accepted chance of promoting a student that is no better than its teacher."""
    min_identities: int = Field(4, ge=3)
    """With fewer validation people who have two or more faces, the teacher stays."""
    resamples: int = Field(1000, ge=100, le=10_000)
    """Paired bootstrap resamples of the identities."""
    seed: int = Field(0, ge=0)
    """The seed of the resampling."""
