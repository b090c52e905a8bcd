"""`accept`: make the present data the version that drift is measured from."""

import getpass
from datetime import UTC, datetime
from typing import Literal

from facewright.errors import UserError
from facewright.quality.cleaned import measure_cleaned
from facewright.quality.manifest import StoredFaces
from facewright.quality.raw import measure_raw
from facewright.workspace.baseline import Accepted, Baseline, load_baseline, save_baseline
from facewright.workspace.graph import open_repo, plan
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked
from facewright.workspace.preflight import make_pins
from facewright.workspace.status import tentatively

Gate = Literal["raw", "clean"]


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
        out, columns = workspace.out, pins.settings.quality.columns
        stored = StoredFaces(out / "faces", out / "attributes")
        profiles = {"raw": measure_raw(stored, columns, None)[1]}
        if not stale:
            files = out / "dataset" / "faces.parquet", out / "split.parquet"
            profiles["clean"] = measure_cleaned(stored, *files, columns, None)[1]
        note = {"by": getpass.getuser(), "at": datetime.now(UTC).replace(microsecond=0)}
        gates = {
            gate: note | {"reason": reason.strip(), "statistics": profile}
            for gate, profile in profiles.items()
        }
        accepted = Baseline.model_validate({"gates": gates}).gates
        save_baseline(workspace, Baseline(gates=load_baseline(workspace).gates | accepted))
    return accepted
