"""Model files from the Hugging Face hub."""

from dataclasses import dataclass
from pathlib import Path

from facewright.errors import UserError


@dataclass(frozen=True)
class HubFile:
    """A file in a hub repository, and the hash that it must have, where one is published."""

    repository: str
    name: str
    sha256: str | None


class HubUnavailableError(UserError):
    """The hub did not give a file."""

    cause = "the hub is unavailable"


def fetch(file: HubFile) -> Path:
    """Give the local copy of a hub file."""
    raise HubUnavailableError(file.name)
