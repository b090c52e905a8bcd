"""Tracking under plain `dvc repro`, where no flow is there to open and close a parent run."""

from facewright.lineage.journal import recording
from facewright.lineage.parent import log_config, open_experiment
from facewright.lineage.tracking import Run
from facewright.tasks.outcome import log_finished
from facewright.tasks.runner import run_stage
from facewright.workspace.findings import load_findings
from facewright.workspace.graph import open_repo, plan, recorded_states
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import check_tracking_server
from facewright.workspace.pinned import pinned_settings


def run_alone(workspace: Workspace, name: str) -> None:
    """Run a stage under the parent that the stages since the last preflight share."""
    check_tracking_server()
    settings = pinned_settings(workspace)
    runs = open_experiment(workspace, settings)
    runs.close_abandoned()
    if workspace.open_parent.exists():
        parent = Run(runs.client, workspace.open_parent.read_text())
    else:
        parent = runs.create_run(None, {"facewright.launcher": "dvc repro"})
        log_config(parent, workspace)
        workspace.open_parent.write_text(parent.id)
    fresh: list[str] = []
    record = recording(workspace, parent.id, name="dvc repro", finished=fresh)
    with runs.closing(parent), record, open_repo(workspace) as repo:
        run_stage(workspace, settings, repo, name, runs, parent.id)
        fresh += [stage.name for stage in plan(repo, []) if not stage.may_run]
        if name == "report":
            recorded = recorded_states(repo)
            for cached in sorted(set(fresh) - runs.stages_under(parent.id)):
                found = load_findings(workspace.metrics, [cached]).values()
                runs.log_cached(parent.id, recorded[cached], found)
            workspace.open_parent.unlink()
        log_finished(parent, workspace, [*fresh, name])
