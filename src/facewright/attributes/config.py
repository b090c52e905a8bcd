"""Settings for attribute labels."""

import json
import shlex
from collections.abc import Mapping
from typing import Literal

from pydantic import ConfigDict, Field

from facewright.config import Config

Predictable = Literal["age", "hat", "glasses", "mask"]
"""What a model may label. Race and gender come only from sheets."""


def override(setting: str, entries: Mapping[str, str]) -> str:
    """Write a setting under `attributes` so that it can be pasted into a shell."""
    return shlex.quote(f"attributes.{setting}={json.dumps(entries, ensure_ascii=False)}")


class Spellings(Config):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    aliases: dict[str, str | bool] = Field(default_factory=dict)
    """What values in a sheet stand for, such as {"9-Mar": "3-9"}; "" for unknown."""


class AttributesConfig(Config):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    sheets: list[str] = Field(default_factory=list)
    """Tables of labels, per photo or per person; a relative path starts at the workspace."""
    columns: dict[str, str] = Field(default_factory=dict)
    """What a column ("1", or "list.txt:1") holds: path, label, an attribute, or "" to skip it."""
    show: list[str] = Field(default_factory=list)
    """Columns of your own, besides yes-or-no ones, whose common values the report may show."""
    models: dict[Predictable, str] = Field(default_factory=dict)
    """ONNX files that label age, hat, glasses or mask where no sheet does."""
    probe: bool = True
    """Extend partial hat, glasses and mask labels with a classifier trained on them."""
    probe_faces: int = Field(20_000, ge=100)
    """The most labelled faces that a probe learns from."""
    pose: Spellings = Spellings()
    age: Spellings = Spellings()
    race: Spellings = Spellings()
    gender: Spellings = Spellings()
    hat: Spellings = Spellings()
    glasses: Spellings = Spellings()
    mask: Spellings = Spellings()
    scenario: Spellings = Spellings()

    def aliases(self, attribute: str) -> dict[str, str]:
        """Give an attribute's aliases. YAML reads an unquoted yes or no as a boolean."""
        spellings = getattr(self, attribute, None)
        given = spellings.aliases if isinstance(spellings, Spellings) else {}
        return {written: str(meant) for written, meant in given.items()}
