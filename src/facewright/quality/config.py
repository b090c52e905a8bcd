"""The rules of the two gates."""

from typing import Literal, Self

from pydantic import Field, model_validator

from facewright.config import Config

RawStatistic = Literal[
    "faces",
    "people",
    "face_share",
    "unreadable_share",
    "unlabelled_share",
    "repeated_photo_share",
    "repeated_face_ids",
    "faces_with_bad_landmarks",
]
CleanStatistic = Literal[
    "kept_faces",
    "dropped_share",
    "repeated_photo_share",
    "training_people",
    "test_people",
    "fewest_training_faces_per_person",
    "people_in_two_roles",
]


class Rule(Config):
    """The range in which a statistic must lie."""

    min: float | None = None
    max: float | None = None
    blocking: bool = True
    """Whether a failure stops the run, or only warns."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a rule needs min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class QualityConfig(Config):
    raw: dict[RawStatistic, Rule] = Field(default_factory=dict)
    """Rules on the ingested faces: `{statistic: {min, max, blocking}}`."""
    clean: dict[CleanStatistic, Rule] = Field(default_factory=dict)
    """Rules on the cleaned dataset, likewise."""
