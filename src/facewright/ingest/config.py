"""How photos become a FaceSet."""

from typing import Literal

from pydantic import Field

from facewright.config import Config

MOST_SHARDS = 512
"""Ingest holds them all open, and a process may usually open 1,024 files."""


class IngestConfig(Config):
    """Settings of the ingest stage."""

    shards: int = Field(default=8, ge=1, le=MOST_SHARDS)
    """Files that the crops are spread over. One person's faces share a file."""
    choose: Literal["largest", "central"] = "largest"
    """Which face to keep from a photo that shows several."""
    match_label: bool = True
    """Where that face is not the person of the label and another one is, take the other."""
    aligned: bool | None = None
    """Whether 112x112 images are aligned crops, to be kept as they are. Unset, a sample decides."""
