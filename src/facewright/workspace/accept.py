"""`accept`: make the present data the version that drift is measured from."""

import getpass
from collections.abc import Mapping
from datetime import UTC, datetime

from facewright.errors import UserError
from facewright.quality.cleaned import measure_cleaned
from facewright.quality.config import Column
from facewright.quality.drift import Profile
from facewright.quality.manifest import StoredFaces
from facewright.quality.raw import measure_raw
from facewright.workspace.baseline import Accepted, Baseline, Gate, load_baseline, save_baseline
from facewright.workspace.graph import open_repo, plan
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked
from facewright.workspace.preflight import make_pins
from facewright.workspace.status import tentatively


def accept_data(workspace: Workspace, reason: str) -> dict[Gate, Accepted]:
    """Accept the raw data, and the cleaned data too if it is up to date.

    The gates themselves need not have passed: drift may be what stopped them.
    """
    if not reason.strip():
        raise UserError('--reason is empty. Say why, as in --reason "Added the March photos".')
    with locked(workspace):
        pins = make_pins(workspace, [])
        with tentatively(workspace, pins), open_repo(workspace) as repo:
            changes = {
                stage.name: stage.changes for stage in plan(repo, ["attributes", "deduplicate"])
            }
        stale = [name for name, why in changes.items() if why and name != "validate_raw"]
        if early := [name for name in stale if name in ("ingest", "attributes")]:
            raise UserError(
                f"{workspace.root}: the stage {early[0]} is not up to date "
                f"({changes[early[0]][0]}). Run `facewright run validate_clean` first."
            )
        return record_baseline(workspace, pins.settings.quality.columns, not stale, reason.strip())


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
    now = datetime.now(UTC).replace(microsecond=0)
    accepted = {
        gate: Accepted(by=getpass.getuser(), at=now, reason=reason, statistics=profile)
        for gate, profile in profiles.items()
    }
    save_baseline(workspace, Baseline(gates=load_baseline(workspace).gates | accepted))
    return accepted
