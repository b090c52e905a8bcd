"""What a run would do, found without changing the workspace."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from facewright.workspace.graph import PlannedStage, open_repo, plan
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import WorkspaceBusyError, locked
from facewright.workspace.pinning import write_params, write_pins
from facewright.workspace.preflight import Pins, make_pins, round_pins, warn_if_unreachable


def _spare_finished_contests(workspace: Workspace, pins: Pins) -> None:
    """Keep contests that are up to date, or the next ordinary run would hold them again."""
    rounds = pins.params["pins"] | {"rounds": round_pins(pins.settings)["rounds"]}
    write_params(workspace, pins.params | {"pins": rounds})
    with open_repo(workspace) as repo:
        due = any(stage.may_run for stage in plan(repo, ["teacher"]))
    if due:
        write_params(workspace, pins.params)


@contextmanager
def tentatively(workspace: Workspace, pins: Pins) -> Iterator[Callable[[], None]]:
    """Write the pins for DVC to look at, and undo that unless the yielded function is called."""
    files = [workspace.params, workspace.listing, workspace.labels, workspace.pipeline]
    with tempfile.TemporaryDirectory(dir=workspace.state) as folder:
        kept = {file: Path(folder, file.name) for file in files if file.exists()}
        for file, copy in kept.items():
            copy.write_bytes(file.read_bytes())
        try:
            write_pins(workspace, pins)
            if pins.settings.teachers == "current":
                _spare_finished_contests(workspace, pins)
            yield files.clear
        finally:
            for file in files:
                if file in kept:
                    os.replace(kept[file], file)
                else:
                    file.unlink(missing_ok=True)


def preview(workspace: Workspace, targets: list[str], overrides: list[str]) -> list[PlannedStage]:
    """Plan a run without starting it."""
    with locked(workspace):
        pins = make_pins(workspace, overrides)
        warn_if_unreachable(pins)
        with tentatively(workspace, pins), open_repo(workspace) as repo:
            return plan(repo, targets)


def survey(workspace: Workspace) -> tuple[list[PlannedStage], bool]:
    """Plan a whole run, and say whether one is in progress. If so, the plan is what it has left."""
    try:
        return preview(workspace, [], []), False
    except WorkspaceBusyError:
        with open_repo(workspace) as repo:
            return plan(repo, []), True
