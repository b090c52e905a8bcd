"""Which models detect and embed faces."""

from pydantic import Field

from facewright.config import Config


class ModelsConfig(Config):
    """The model pack."""

    pack: str = Field(default="offline", min_length=1)
    """`offline`, `opencv`, an InsightFace folder, an ONNX recogniser, or `models:/NAME@ALIAS`."""
