"""What the workspace commands print."""

import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facewright.cli.output import short
from facewright.reports.findings import load_findings
from facewright.reports.summary import PRIVATE_REPORT, REVIEW, summary_json, summary_lines
from facewright.workspace.layout import Workspace

if TYPE_CHECKING:
    from facewright.workspace.graph import PlannedStage

Lines = list[tuple[str, str]]

_PRODUCTS = {
    "deduplicate": ("dataset", "Decisions", "dataset/decisions.csv"),
    "train": ("model", "Model", "model/model.onnx"),
    "release": ("release", "Released to", "release"),
    "report": ("report", "Report", f"report/{PRIVATE_REPORT}"),
}


def command_in(workspace: Workspace, command: str) -> str:
    folder = short(workspace.root)
    # After `make demo` the environment is not activated.
    script = Path(sys.executable).with_name("facewright")
    program = "facewright" if shutil.which("facewright") else shlex.quote(short(script))
    return f"{program} {command}" + ("" if folder == "." else f" -C {shlex.quote(folder)}")


def results(workspace: Workspace, finished: Iterable[str]) -> tuple[dict[str, Any], Lines]:
    """Sum up the stages that are up to date, and say where their products are."""
    stages = set(finished)
    findings = load_findings(workspace.metrics, stages)
    summary, lines, outputs = summary_json(findings), summary_lines(findings), {}
    if not summary.get("released"):
        stages.discard("release")
    for stage, (key, title, path) in _PRODUCTS.items():
        if stage in stages:
            outputs[key] = str(workspace.out / path)
            lines.append((title, short(workspace.out / path)))
    if "report" in stages:
        gallery = workspace.out / "report" / REVIEW / "index.html"
        outputs["review"] = str(gallery)
        lines.append(("Gallery", short(gallery)))
    return {"summary": summary, "outputs": outputs}, lines


def planned(stages: "list[PlannedStage]") -> tuple[dict[str, Any], Lines]:
    """Say for each stage whether it would run, and why."""
    states, reasons, lines = {}, {}, []
    for stage in stages:
        state = "stale" if stage.changes else "waiting" if stage.waits_for else "cached"
        states[stage.name] = state
        why = stage.changes or [f"if {name} changes its output" for name in stage.waits_for[-1:]]
        if why:
            reasons[stage.name] = why
        verb = {"stale": "will run: ", "waiting": "may run, ", "cached": "up to date"}[state]
        lines.append((stage.name, verb + "; ".join(why)))
    return {"stages": states, "reasons": reasons}, lines
