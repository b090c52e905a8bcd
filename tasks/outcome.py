"""What a parent run is given of its stages, cached or not, so that it can be compared later."""

from collections.abc import Collection

from facewright.lineage.parent import log_outcome
from facewright.lineage.results import DATA_TAG, log_results
from facewright.lineage.tracking import Run
from facewright.reports.comparison import with_latency
from facewright.tasks.results import HELD_OUT, stored_results
from facewright.workspace.findings import load_findings
from facewright.workspace.graph import open_repo, recorded_states
from facewright.workspace.layout import Workspace

_VERSIONED = {
    "inputs/listing.parquet": "photos",
    "inputs/labels.parquet": "label sheets",
    "inputs/choices.csv": "choices",
    "out/dataset": "cleaned dataset",
}


def scoring_stage(test_set: str) -> str:
    return "evaluate" if test_set == HELD_OUT else f"score@{test_set}"


def log_finished(parent: Run, workspace: Workspace, finished: Collection[str]) -> None:
    """Log the stages that are up to date: their metrics, a report, and the evaluation results."""
    log_outcome(parent, workspace, list(finished))
    if not any(name.partition("@")[0] in ("evaluate", "score") for name in finished):
        return
    stored = stored_results(workspace, "trained")
    results = {name: result for name, result in stored.items() if scoring_stage(name) in finished}
    if held_out := results.get(HELD_OUT):
        # As a one-shot command names them, so that MLflow compares the two kinds of run.
        parent.log_metrics(held_out.metrics())
        for timed in load_findings(workspace.metrics, {"latency"} & set(finished)).values():
            results[HELD_OUT] = with_latency(held_out, timed.metrics, timed.details["cpu"])
    log_results(parent, results)
    with open_repo(workspace) as repo:
        states = recorded_states(repo).values()
    # Not from deps: under `dvc repro`, the lock still has the running stage's earlier ones.
    hashes = {path: digest for state in states for path, digest in state.outs.items()}
    parent.set_tags({DATA_TAG + x: hashes[path] for path, x in _VERSIONED.items()})
