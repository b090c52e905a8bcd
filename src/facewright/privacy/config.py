"""Settings for the privacy audit."""

from typing import Annotated

from pydantic import Field, field_validator

from facewright.config import Config

GUIDE, SCRATCH, ATTACKER = "guide", "scratch", "attacker"
"""The recognisers that every audit hears."""
LOOKS = "looks"
"""Stands for a judge in the names of the figures on detection and on motion."""


class AuditConfig(Config):
    """What a candidate must meet. The first four `max_` limits are on top of what luck gives."""

    recognisers: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]*$")], str] = Field(
        default_factory=dict
    )
    """Further independent judges: `{name: pack}`. They may share no weights with the guide."""
    false_accept_rate: float = Field(default=1e-3, gt=0, le=0.1)
    """The share of strangers' pairs that may match, which sets the threshold of a match."""
    max_reidentification: float = Field(default=0.03, ge=0, le=1)
    """The share of pairs of a released face and another photo of its person that match."""
    max_rank1: float = Field(default=0.05, ge=0, le=1)
    """The share of released faces whose nearest original, their own aside, is of their person."""
    max_own_photo: float = Field(default=0.1, ge=0, le=1)
    """The share of released faces that the guide matches with the photo they were made from."""
    max_impersonation: float = Field(default=0.05, ge=0, le=1)
    """The share of released faces that look like another real person."""
    known_pairs: int = Field(default=0, ge=0, le=4096)
    """How many pairs of an original and its released face a rotation must withstand."""
    max_filled: float = Field(default=0.25, ge=0, le=1)
    """The share of the released crops that may be plain grey, having failed the check."""
    min_detection: float = Field(default=0.95, ge=0, le=1)
    """How many of the others each detector must find, for each original that it finds."""
    max_landmark_shift: float = Field(default=0.2, ge=0)
    """How far eyes, nose and mouth may move on average, in distances between the eyes."""
    min_verification: float | None = Field(default=None, ge=0, le=1)
    """The guide's accuracy among released faces. Unset: it is only reported."""
    max_frechet: float | None = Field(default=None, ge=0)
    """The Fréchet distance from the originals, in the guide's features. Unset: only reported."""
    max_flicker: float | None = Field(default=None, ge=0)
    """Grey levels of change that a moving face may gain per frame. Unset: only reported."""
    min_continuity: float | None = Field(default=None, ge=0, le=1)
    """The share of frames in which a moving face stays one person. Unset: only reported."""
    min_original_tar: float = Field(default=0.5, gt=0, le=1)
    """A recogniser that matches less of the originals than this cannot vouch for a release."""
    min_people: int = Field(default=10, ge=2)
    """Nor can one that was tried on fewer people with two photos: luck could hide a leak."""
    compared_faces: int = Field(default=5000, ge=100, le=100_000)
    """The most faces that are compared with each other. A larger set is sampled by person."""
    detected_faces: int = Field(default=400, ge=1)
    """How many of those the detectors are tried on."""
    clips: int = Field(default=4, ge=0, le=1000)
    """How many are moved about in short clips, to measure flicker and continuity."""

    @field_validator("recognisers")
    @classmethod
    def _names_are_free(cls, named: dict[str, str]) -> dict[str, str]:
        if taken := named.keys() & {GUIDE, SCRATCH, ATTACKER, LOOKS}:
            raise ValueError(f"the name {min(taken)} is taken. Choose another")
        return named
