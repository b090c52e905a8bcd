"""`baseline.json`: the statistics that were last accepted, with who accepted them, when and why."""

from typing import Any, Literal

from pydantic import ValidationError

from facewright.config import Config
from facewright.errors import UserError
from facewright.files import write_text
from facewright.quality.drift import Profile
from facewright.workspace.layout import Workspace
from facewright.workspace.signoffs import Acceptance, Gate, Signoff, load_signoffs


class Accepted(Signoff):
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


class Waived(Config):
    data: dict[str, str]
    statistics: list[str]


class Allowances(Config):
    """What people have accepted, less their names and times, which must not be params."""

    statistics: dict[str, Profile]
    waivers: dict[str, list[Waived]]


def baseline_pin(workspace: Workspace) -> dict[str, Any]:
    """Give the param `pins.baseline`."""
    waivers: dict[str, list[Waived]] = {}
    for entry in load_signoffs(workspace, Acceptance):
        if entry.action == "waived":
            waived = Waived(data=entry.data, statistics=entry.statistics)
            waivers.setdefault(entry.gate, []).append(waived)
    gates = load_baseline(workspace).gates
    statistics = {str(gate): accepted.statistics for gate, accepted in gates.items()}
    return Allowances(statistics=statistics, waivers=waivers).model_dump(mode="json")
