"""What every component's settings have in common."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Device = Literal["cpu", "cuda"]
Precision = Literal["fp32", "bf16"]


class Config(BaseModel):
    """Immutable settings that refuse unknown keys. A field's docstring is its description."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )
