"""`python -m facewright.tasks STAGE`: the command of every stage under plain `dvc repro`."""

import sys
from pathlib import Path

from facewright.errors import UserError
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked
from facewright.workspace.pinned import load_yaml
from facewright.workspace.pinning import settle, write_pins
from facewright.workspace.preflight import make_pins, warn_if_unreachable


def _preflight(workspace: Workspace) -> None:
    expanded = load_yaml(workspace.params).get("pins", {})
    pins = make_pins(workspace, [])
    warn_if_unreachable(pins)
    write_pins(workspace, pins)
    settle(workspace, pins)
    if pins.settings.rounds != expanded.get("last"):
        raise UserError(
            f"The number of rounds is now {pins.settings.rounds}, and DVC has already read the "
            "pipeline with the old one. Run dvc repro again."
        )
    if pins.settings.test_sets.keys() != expanded.get("test_sets", {}).keys():
        raise UserError(
            "The names of the test sets have changed, and DVC has already read the pipeline with "
            "the old ones. Run dvc repro again."
        )


def main(name: str) -> None:
    workspace = Workspace.open(Path.cwd())
    with locked(workspace):
        if name == "preflight":
            _preflight(workspace)
        else:
            from facewright.tasks.standalone import run_alone

            run_alone(workspace, name)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except UserError as error:
        sys.exit(f"Error: {error}")
