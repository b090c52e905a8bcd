"""Runs one stage inside its MLflow run. The flow and plain `dvc repro` both come through here."""

import importlib
import shutil
import time
from dataclasses import replace
from pathlib import Path

from dvc.repo import Repo

from facewright.device import chosen_device, models_device, on_device
from facewright.errors import UserError
from facewright.files import remove_partials
from facewright.lineage.journal import note_stage
from facewright.lineage.tracking import STATE_TAG, Experiment, Run
from facewright.reports.plots import stage_plots
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import load_findings
from facewright.workspace.graph import StageState, current_state
from facewright.workspace.layout import Workspace
from facewright.workspace.settings import Settings


def stage_module(name: str) -> str:
    return f"facewright.tasks.{name.partition('@')[0]}"


def run_stage(
    workspace: Workspace, settings: Settings, repo: Repo, name: str, runs: Experiment, parent: str
) -> None:
    """Run a stage whose outs DVC has just removed. The caller holds the workspace."""
    state = current_state(repo, name, outs=False)
    for out in state.outs:
        remove_partials((workspace.root / out).parent)
    checkpoints = _checkpoint_folder(workspace, state)
    with (
        on_device(chosen_device(settings.compute.device)),
        runs.stage(parent, state, {STATE_TAG: "ran", "device": models_device()}) as tracker,
    ):
        started = time.monotonic()
        try:
            stage = StageRun(state, tracker, checkpoints, workspace, settings)
            importlib.import_module(stage_module(name)).run(stage)
        finally:
            tracker.log_metrics({"seconds": time.monotonic() - started})
            _log_findings(workspace, name, tracker)
        finished = current_state(repo, name, outs=True)
        # DVC would record the new hash of such a dep against outs that were made from the old.
        if replace(finished, outs=state.outs) != state:
            raise UserError(f"The inputs of stage {name} changed while it ran. Run again.")
        note_stage(workspace, parent, finished)
        tracker.log_result(finished)
    shutil.rmtree(checkpoints.parent)


def _checkpoint_folder(workspace: Workspace, state: StageState) -> Path:
    folder = workspace.state / "checkpoints" / state.name / state.fingerprint()
    folder.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(stale)
    return folder


def _log_findings(workspace: Workspace, name: str, tracker: Run) -> None:
    for findings in load_findings(workspace.metrics, [name]).values():
        tracker.log_metrics(findings.metrics)
        for title, png in stage_plots(findings).items():
            tracker.log_file(f"plots/{title}.png", png)
