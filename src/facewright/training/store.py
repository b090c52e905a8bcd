"""Where checkpoints are kept. Ranks need share no file system, only whole objects in a store."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from facewright.errors import UserError
from facewright.files import atomic


class Store(Protocol):
    """Named objects. Its `str` names it in messages."""

    def read(self, name: str) -> bytes | None:
        """Give an object, or None if there is none."""

    def write(self, name: str, data: bytes) -> None:
        """Make or replace an object, whole or not at all."""

    def delete(self, name: str) -> None:
        """Remove an object, if it is there."""


@dataclass(frozen=True)
class Folder:
    """A store on a local or shared disk."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def read(self, name: str) -> bytes | None:
        file = self.path / name
        return file.read_bytes() if file.exists() else None

    def write(self, name: str, data: bytes) -> None:
        try:
            with atomic(self.path / name) as partial, partial.open("wb") as file:
                file.write(data)
                file.flush()
                # After a power cut, an index must not name pieces that never reached the disk.
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(
                f"{self}: cannot write a checkpoint: {error.strerror}. Free some space or fix the "
                "folder's permissions, and run again to resume from the last one."
            ) from error

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)
