"""`baseline.json`: the statistics that were last accepted, with who accepted them, when and why."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ValidationError

from facewright.config import Config
from facewright.errors import UserError
from facewright.files import write_text
from facewright.quality.drift import Profile
from facewright.workspace.layout import Workspace

Gate = Literal["raw", "clean"]


class Accepted(Config):
    by: str
    at: datetime
    reason: str
    statistics: Profile


class Baseline(Config):
    version: Literal[1] = 1
    gates: dict[Gate, Accepted]


def load_baseline(workspace: Workspace) -> Baseline:
    """Read the baseline. A workspace without one has accepted nothing."""
    if not workspace.baseline.exists():
        return Baseline(gates={})
    try:
        return Baseline.model_validate_json(workspace.baseline.read_bytes())
    except ValidationError as error:
        if any(problem["loc"] == ("version",) for problem in error.errors()):
            advice = "its format is newer than this Facewright reads. Upgrade Facewright."
        else:
            advice = "damaged. Restore it from git, or delete it and run `facewright accept`."
        raise UserError(f"{workspace.baseline}: {advice}") from error


def save_baseline(workspace: Workspace, baseline: Baseline) -> None:
    write_text(workspace.baseline, baseline.model_dump_json(indent=1) + "\n")


def baseline_pin(workspace: Workspace) -> dict[str, Any]:
    """Give the param `pins.baseline`: the statistics alone, so that no name or time is a param."""
    gates = load_baseline(workspace).gates
    return {gate: accepted.statistics.model_dump(mode="json") for gate, accepted in gates.items()}
