"""`signoffs.jsonl`: every promotion, refusal, baseline, waiver and opt-in, with who, when and why.

A line is only ever added, and the file belongs in git. MLflow's aliases and tags mirror it.
"""

import getpass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError

from facewright.config import Config
from facewright.errors import UserError
from facewright.workspace.layout import Workspace

Gate = Literal["raw", "clean"]


class Signoff(Config):
    version: Literal[1] = 1
    by: str = Field(default_factory=getpass.getuser)
    at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    reason: str


class Registered(Config):
    """A version in the registry. Its hashes identify it in any other registry too."""

    address: str
    sha256: str
    dvc_hash: str | None
    """That of `out/model` in `dvc.lock`, for a model trained in a workspace."""


class RuleCheck(Config):
    rule: str
    result: Literal["passed", "failed", "warning", "not checked"]
    text: str


class Promotion(Signoff):
    """The gate promotes or refuses. A person approves or rolls back."""

    action: Literal["promoted", "refused", "approved", "rolled back"]
    model: Registered
    champion: Registered | None
    """The champion until then."""
    passed_over: Registered | None = None
    """The candidate of the time, where a person chose another model."""
    checks: list[RuleCheck] = Field(default_factory=list)
    test_data: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of each test set behind the checks."""
    basis: str | None = None
    """A hash of all that the gate went by, so that it decides once."""
    mlflow_run: str | None = None


class Acceptance(Signoff):
    """Data taken as the baseline for drift, or let through a gate that it failed."""

    action: Literal["accepted", "waived"]
    gate: Gate
    data: dict[str, str]
    """The DVC hash of each file or folder that the gate reads."""
    statistics: list[str] = Field(default_factory=list)
    """The checks that were waived."""


class OptIn(Signoff):
    """Leave to release faces whose privacy audit is inconclusive, or the end of all such leave."""

    action: Literal["opted in", "opted out"]
    data: dict[str, str] | None = None
    """The DVC hashes of the one candidate and audit that it is for. None: any."""


Entry = Annotated[Promotion | Acceptance | OptIn, Field(discriminator="action")]
Kind = TypeVar("Kind", bound=Signoff)


def signoffs_file(workspace: Workspace) -> Path:
    return workspace.root / "signoffs.jsonl"


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.exists() else ""


def load_signoffs(workspace: Workspace, kind: type[Kind]) -> list[Kind]:
    """Read the entries of one kind, or all for `Signoff`, oldest first."""
    file, entries = signoffs_file(workspace), []
    reader: TypeAdapter[Entry] = TypeAdapter(Entry)
    for number, line in enumerate(_text(file).split("\n"), start=1):
        try:
            entries += [reader.validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise UserError(
                f"{file}, line {number}: damaged, or written by a newer Facewright. Restore it "
                "from git, or upgrade. After a merge, keep the lines of both sides."
            ) from error
    return sorted((entry for entry in entries if isinstance(entry, kind)), key=lambda x: x.at)


def sign(workspace: Workspace, entry: Signoff) -> None:
    """Append in one write: `promote` and a run's gate may sign at the same moment."""
    file = signoffs_file(workspace)
    start = "" if _text(file)[-1:] in ("", "\n") else "\n"
    with file.open("ab") as stream:
        stream.write(f"{start}{entry.model_dump_json()}\n".encode())


def require_reason(reason: str) -> str:
    if not reason.strip():
        raise UserError('--reason is empty. Say why, as in --reason "Agreed at the March review".')
    return reason.strip()
