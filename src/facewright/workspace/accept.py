"""`accept`: make the present data the baseline for drift, or let it past a gate or a doubt."""

from collections.abc import Mapping
from typing import Literal

from facewright.errors import UserError
from facewright.quality.cleaned import measure_cleaned
from facewright.quality.config import Column
from facewright.quality.drift import Profile
from facewright.quality.manifest import StoredFaces
from facewright.quality.raw import measure_raw
from facewright.workspace.baseline import Accepted, Baseline, load_baseline, save_baseline
from facewright.workspace.findings import Findings
from facewright.workspace.graph import StageState, current_state, open_repo, plan
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked
from facewright.workspace.preflight import Pins, make_pins
from facewright.workspace.signoffs import Acceptance, Gate, OptIn, require_reason, sign
from facewright.workspace.status import tentatively


def _gates_reached(workspace: Workspace, pins: Pins) -> dict[Gate, StageState]:
    """Give what each gate reads, if that is up to date. The gates need not have passed."""
    with tentatively(workspace, pins), open_repo(workspace) as repo:
        changes = {stage.name: stage.changes for stage in plan(repo, ["attributes", "deduplicate"])}
        stale = [name for name, why in changes.items() if why and name != "validate_raw"]
        if early := [name for name in stale if name in ("ingest", "attributes")]:
            raise UserError(
                f"{workspace.root}: the stage {early[0]} is not up to date "
                f"({changes[early[0]][0]}). Run `facewright run validate_clean` first."
            )
        gates: list[Gate] = ["raw"] if stale else ["raw", "clean"]
        return {gate: current_state(repo, f"validate_{gate}", outs=False) for gate in gates}


def accept_data(workspace: Workspace, reason: str) -> dict[Gate, Accepted]:
    """Accept the raw data, and the cleaned data too if it is up to date."""
    reason = require_reason(reason)
    with locked(workspace):
        pins = make_pins(workspace, [])
        gates = _gates_reached(workspace, pins)
        columns = pins.settings.quality.columns
        accepted = record_baseline(workspace, columns, "clean" in gates, reason)
        for gate, state in gates.items():
            sign(
                workspace, Acceptance(action="accepted", gate=gate, data=state.deps, reason=reason)
            )
        return accepted


def waive_gate(workspace: Workspace, reason: str) -> Acceptance:
    """Let the present data past the checks that it failed in the last run, and no others."""
    reason = require_reason(reason)
    with locked(workspace):
        for gate, state in _gates_reached(workspace, make_pins(workspace, [])).items():
            file = workspace.metrics / f"{state.name}.json"
            found = Findings.load(file).details if file.exists() else {}
            checks = found["checks"] if found.get("data") == state.deps else []
            if failed := [check["statistic"] for check in checks if check["result"] == "failed"]:
                waiver = Acceptance(
                    action="waived", gate=gate, data=state.deps, statistics=failed, reason=reason
                )
                sign(workspace, waiver)
                return waiver
    raise UserError(
        f"{workspace.root}: no gate has stopped the present data, so there is nothing to waive. "
        "Run `facewright run` first. To overrule the promotion gate, use `facewright promote`."
    )


def _inconclusive_data(workspace: Workspace) -> dict[str, str]:
    """Give the hashes of the last candidate and audit, if that audit left a doubt."""
    file = workspace.metrics / "audit.json"
    verdict = Findings.load(file).details["verdict"] if file.exists() else None
    if verdict != "inconclusive" or not (workspace.out / "candidate").is_dir():
        cause = {
            "passed": "the last audit passed, so it needs no opt-in",
            "failed": "the last audit failed, and no opt-in releases a leak. `facewright status` "
            "says why",
        }.get(str(verdict), "nothing is audited yet. Run `facewright run` first, or add --always")
        raise UserError(f"{workspace.root}: {cause}.")
    with open_repo(workspace) as repo:
        return current_state(repo, "release", outs=False).deps


def opt_in(workspace: Workspace, reason: str, scope: Literal["last", "always", "never"]) -> OptIn:
    """Allow the last inconclusive candidate's release, or every one's, or take all that back."""
    reason = require_reason(reason)
    with locked(workspace):
        entry = OptIn(
            action="opted out" if scope == "never" else "opted in",
            data=_inconclusive_data(workspace) if scope == "last" else None,
            reason=reason,
        )
        sign(workspace, entry)
        return entry


def record_baseline(
    workspace: Workspace, columns: Mapping[str, Column], cleaned: bool, reason: str
) -> dict[Gate, Accepted]:
    """Profile the workspace's outputs. Without `cleaned`, that gate keeps the baseline it has."""
    out = workspace.out
    stored = StoredFaces(out / "faces", out / "attributes")
    raw = measure_raw(stored, columns, None)[1]
    if raw is None or not raw.numbers["faces"]:
        raise UserError(
            f"{stored.faces}: holds no sound faces to accept. `facewright run` says why."
        )
    profiles: dict[Gate, Profile] = {"raw": raw}
    if cleaned:
        files = out / "dataset" / "faces.parquet", out / "split.parquet"
        profiles["clean"] = measure_cleaned(stored, *files, columns, None)[1]
    accepted = {gate: Accepted(reason=reason, statistics=of) for gate, of in profiles.items()}
    save_baseline(workspace, Baseline(gates=load_baseline(workspace).gates | accepted))
    return accepted
