"""`history/`: a file for each run and each pruning. It belongs in git, and holds no personal data.

No two machines write the same file, so their histories merge without a conflict.
"""

import getpass
import json
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, TypeAdapter

from facewright.config import Config
from facewright.errors import UserError
from facewright.files import write_text
from facewright.lineage.steps import Step, Version, digest_of

HISTORY = "history"
_FORMAT = 1

Ending = Literal["finished", "failed", "cancelled", "not ended", "not recorded"]


class DamagedRecordError(UserError):
    """A record is not as it was written."""


class Event(Config):
    format: Literal[1] = 1
    id: str
    by: str = Field(default_factory=getpass.getuser)
    at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))


class Environment(Config):
    facewright: str
    commit: str | None
    """Facewright's own, where it runs from a checkout or was installed from git."""
    python: str
    system: str
    packages: dict[str, str]


class RunRecord(Event):
    """A run, under the id of its parent in MLflow."""

    kind: Literal["run"] = "run"
    name: str = ""
    arguments: list[str] = Field(default_factory=list)
    """The stages that were asked for, and the settings that were overridden."""
    outcome: Ending = "not ended"
    model: str | None = None
    """The address that the registry gave its model."""
    environment: Environment | None = None
    params: dict[str, Any]
    steps: list[Step] = Field(default_factory=list)

    @cached_property
    def version(self) -> Version:
        return Version.of(self.steps)


class Pruning(Event):
    kind: Literal["prune"] = "prune"
    versions: list[str]


_READER: TypeAdapter[RunRecord | Pruning] = TypeAdapter(
    Annotated[RunRecord | Pruning, Field(discriminator="kind")]
)


def record_file(root: Path, event_id: str) -> Path:
    return root / HISTORY / f"{event_id}.json"


def save_record(root: Path, event: Event) -> None:
    content = event.model_dump(mode="json")
    text = json.dumps(content | {"checksum": digest_of(content)}, indent=1)
    write_text(record_file(root, event.id), text + "\n")


def parse_record(text: bytes, place: str) -> RunRecord | Pruning:
    try:
        content = json.loads(text)
        intact = content.pop("checksum") == digest_of(content)
    except (AttributeError, KeyError, TypeError, ValueError):
        intact = False
    if not intact:
        raise DamagedRecordError(
            f"{place}: altered since it was written. Restore it from git, or delete it."
        )
    if content["format"] > _FORMAT:
        raise UserError(f"{place}: written by a newer Facewright. Upgrade Facewright.")
    return _READER.validate_python(content)
