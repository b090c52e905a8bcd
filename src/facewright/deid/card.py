"""`generator.json`: what kind of generator a folder holds."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from facewright.config import Config
from facewright.deid.config import Method
from facewright.errors import UserError

CARD_FILE = "generator.json"


class Card(Config):
    """It holds no key, and no name or embedding of a person."""

    version: Literal[1] = 1
    """Stands for the masks, the graphs' inputs and the map from a secret to a target."""
    method: Method
    subject: Literal["faces", "bodies"] = "faces"
    target_dims: int = Field(ge=1)
    """The length of the vector that stands for a new identity."""
    guide: str
    """The SHA-256 of the recogniser's file that guided the training."""
    details: dict[str, Any] = Field(default_factory=dict)
    """Whatever else the method needs, or records about its training."""

    @property
    def licences(self) -> list[str]:
        """The terms of any further pretrained model that the method needs."""
        return list(self.details.get("licences", ()))

    def save(self, folder: Path) -> None:
        (folder / CARD_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


def not_a_generator(folder: Path, file: str) -> UserError:
    return UserError(
        f"{folder}: not a generator, as its {file} is missing, damaged or of another version. "
        "Name the right folder, or train one with `facewright train-deid`."
    )


def read_card(folder: Path) -> Card:
    try:
        return Card.model_validate_json((folder / CARD_FILE).read_bytes())
    except (OSError, ValidationError) as error:
        raise not_a_generator(folder, CARD_FILE) from error
