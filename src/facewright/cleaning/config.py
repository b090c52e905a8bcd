"""Settings for cleaning. Only the paper's are cosines: ours come from each teacher's scores."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from facewright.config import Config

MIN_FACES = 3
"""The fewest distinct photos that can vouch for each other."""
MIN_LABELS = 3
"""The fewest such labels from which thresholds can be derived at all."""

_Cosine = Annotated[float, Field(gt=-1, le=1)]


class CopyConfig(Config):
    """What counts as a copy of a photo."""

    copy_difference: float = Field(default=0.2, ge=0, le=1)
    """Two registered crops are copies if no patch differs by more than this share of contrast."""


class DeduplicateConfig(CopyConfig):
    """What is removed after the last round."""

    max_faces: int | None = Field(default=None, ge=MIN_FACES)
    """The most faces that an identity keeps. By default, all."""


class PaperConfig(Config):
    """The fixed cosines of CAST as published, which suit ArcFace models."""

    similarity: tuple[_Cosine, ...] = Field(default=(0.5, 0.55, 0.6), min_length=1)
    """The cosine from which two faces are neighbours, by round. The last serves later rounds."""
    merge: _Cosine = 0.7
    """Labels whose centres score above this are merged."""
    delete: _Cosine = 0.5
    """Of two labels whose centres score from this to `merge`, the smaller is dropped."""
    duplicate: _Cosine = 0.95
    """Two faces of one identity that score this much are copies."""
    overlap: _Cosine = 0.7
    """An identity whose centre scores above this with a held-out person's is dropped."""

    @model_validator(mode="after")
    def _delete_under_merge(self) -> Self:
        if self.delete > self.merge:
            raise ValueError("delete must not be above merge")
        return self


class CleanConfig(CopyConfig):
    """One round of CAST."""

    clustering: Literal["dbscan", "kmeans", "hierarchical"] = "dbscan"
    """How the faces of a label are clustered."""
    min_samples: int = Field(default=3, ge=2, le=100)
    """DBSCAN's neighbours, the face itself included, that make a face the core of a cluster."""
    kmeans_clusters: int = Field(default=2, ge=2, le=100)
    """The clusters into which k-means divides a label."""
    min_people: int = Field(default=8, ge=MIN_LABELS)
    """With fewer people of three or more photos, thresholds are the stored ones, or else rough."""
    merge: bool = True
    """Merge labels that are one person, and drop the smaller of two that may be."""
    move: bool = True
    """Move a face that does not fit its label to the person whom it certainly shows."""
    paper: PaperConfig | None = None
    """Follow the published recipe, which moves no face, in place of derived thresholds."""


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
