"""A flow's parent run, which carries enough by itself for any two runs to be compared."""

import hashlib
import socket

import yaml

from facewright.lineage.tracking import Experiment, Run
from facewright.reports.summary import SHAREABLE_REPORT
from facewright.workspace.findings import load_findings, prefixed
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import artifact_root, open_store
from facewright.workspace.pinned import load_yaml
from facewright.workspace.settings import Settings


def open_experiment(workspace: Workspace, settings: Settings) -> Experiment:
    place = hashlib.sha256(f"{socket.gethostname()}:{workspace.root}".encode()).hexdigest()[:16]
    if workspace.tracked_as.exists():
        place = workspace.tracked_as.read_text()
    client = open_store(workspace)
    return Experiment.open(client, settings.storage.experiment, artifact_root(workspace), place)


def log_config(parent: Run, workspace: Workspace) -> None:
    """Log every resolved setting, and the hashes of the code and the models."""
    params = load_yaml(workspace.params)
    params["pins"] = {name: params["pins"][name] for name in ("detector", "recogniser", "code")}
    params["test_sets"] = list(params.get("test_sets", {}))  # their paths may name a person
    parent.log_params(params)
    parent.log_file("config.yaml", yaml.safe_dump(params, sort_keys=False).encode())


def log_outcome(parent: Run, workspace: Workspace, finished: list[str]) -> None:
    """Log the metrics of the stages that are up to date, cached or not, and a report on them."""
    findings = load_findings(workspace.metrics, finished)
    metrics: dict[str, float] = {}
    for stage, found in findings.items():
        metrics |= prefixed(stage, found.metrics)
    parent.log_metrics(metrics)
    if "report" in finished:
        page = (workspace.out / "report" / SHAREABLE_REPORT).read_bytes()
    else:
        from facewright.reports.page import render_reports

        about = load_yaml(workspace.params)["pins"]["report"]
        page = render_reports(findings, about, [None])[0].encode()
    parent.log_file("report.html", page)
