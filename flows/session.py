"""What a run needs before its flow starts. Up to its first write, a mistake changes nothing."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from facewright.device import check_device
from facewright.errors import UserError
from facewright.flows.launcher import Launcher
from facewright.workspace.graph import PREFLIGHT, PlannedStage, open_repo, plan, reproduce
from facewright.workspace.key import load_key
from facewright.workspace.layout import Workspace
from facewright.workspace.pinning import settle
from facewright.workspace.preflight import Pins, refuse_unreachable_sets, warn_if_unreachable
from facewright.workspace.settings import Settings
from facewright.workspace.status import tentatively


@dataclass(frozen=True)
class Session:
    workspace: Workspace
    settings: Settings
    targets: list[str]
    overrides: list[str]
    stages: list[PlannedStage]
    launcher: Launcher


def _check_needs(workspace: Workspace, pins: Pins, stages: list[PlannedStage]) -> None:
    """Stop now for what a stage would find missing later, when DVC has removed its outs."""
    due = {stage.name for stage in stages if stage.may_run}
    if "ingest" in due and pins.unreachable:
        raise UserError(
            f"{pins.unreachable[0]}, and ingest has to run. "
            "Bring it back, or set its path in conf/config.yaml."
        )
    refuse_unreachable_sets(pins, due)
    if due & {"candidate", "release"}:
        load_key(workspace, pins.settings.release.key_fingerprint)


def _release_dead_stage(workspace: Workspace) -> None:
    """Drop DVC's lock on the files of a stage that was killed. Holding the workspace proves it.

    DVC goes by the process id, which a container may not have reaped yet, or may have reused.
    """
    locks = workspace.root / ".dvc" / "tmp" / "rwlock"
    if locks.exists() and b"forkserver.py" in locks.read_bytes():
        locks.unlink()


@contextmanager
def prepare(
    workspace: Workspace, lock: int, targets: list[str], overrides: list[str], pins: Pins
) -> Iterator[Session]:
    """Put the pins in place, and plan the run."""
    _release_dead_stage(workspace)
    check_device(pins.settings.compute.device)
    with tentatively(workspace, pins) as keep, open_repo(workspace) as repo:
        stages = plan(repo, targets)
        _check_needs(workspace, pins, stages)
        warn_if_unreachable(pins)
        keep()
        settle(workspace, pins)
        reproduce(repo, PREFLIGHT, lambda: None)
    due = [stage.name for stage in stages if stage.may_run]
    with closing(Launcher(workspace, lock, due)) as launcher:
        yield Session(workspace, pins.settings, targets, overrides, stages, launcher)
