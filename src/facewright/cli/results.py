"""What the workspace commands print."""

import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from facewright.cli.output import short
from facewright.reports.products import PRODUCTS
from facewright.reports.summary import REVIEW, summary_json, summary_lines
from facewright.workspace.findings import load_findings
from facewright.workspace.layout import Workspace
from facewright.workspace.opt_ins import OPT_IN_COMMAND

if TYPE_CHECKING:
    from facewright.flows.promotion import Standing
    from facewright.workspace.graph import PlannedStage

Lines = list[tuple[str, str]]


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
    if summary.get("released") is False and summary["audit"]["verdict"] == "inconclusive":
        lines.append(("To release", f"{command_in(workspace, OPT_IN_COMMAND)}, and run again"))
    if not summary.get("released"):
        stages.discard("release")
    for stage, (folder, title, file) in PRODUCTS.items():
        if stage in stages:
            outputs[folder] = str(workspace.out / folder / file)
            lines.append((title, short(workspace.out / folder / file)))
    if "report" in stages:
        gallery = workspace.out / "report" / REVIEW / "index.html"
        outputs["review"] = str(gallery)
        lines.append(("Gallery", short(gallery)))
    return {"summary": summary, "outputs": outputs}, lines


def standing(workspace: Workspace, found: "Standing | None") -> tuple[dict[str, Any], Lines]:
    """Say where a run's model is registered, and why it is or is not the champion."""
    if found is None:
        return dict.fromkeys(("registered_model", "champion", "promotion")), []
    from facewright.reports.comparison_text import decision_lines

    decision = found.decision
    result = {
        "registered_model": found.model,
        "champion": found.champion,
        "promotion": decision.model_dump(mode="json")
        if decision
        else {"action": "not judged", "reason": found.unjudged},
    }
    lines = [("Registered as", found.model)]
    lines += decision_lines(decision) if decision else [("Not judged", str(found.unjudged))]
    lines.append(("Champion", found.champion or "none yet"))
    if decision and decision.action == "refused":
        lines.append(("To overrule", command_in(workspace, "promote --reason TEXT")))
    return result, [*lines, ("Compare models", command_in(workspace, "compare"))]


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
