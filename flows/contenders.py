"""Puts other models on a workspace's present test data, for `compare` and the promotion gate."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from facewright.arrays import IntArray
from facewright.cleaning.split import Role
from facewright.errors import UserError
from facewright.lineage.registry import people_trained_on
from facewright.models.packs import find_pack
from facewright.reports.comparison import Entrant, with_latency
from facewright.tasks.outcome import scoring_stage
from facewright.tasks.results import HELD_OUT, open_dataset, score_model, stored_results
from facewright.workspace.findings import Findings, load_findings
from facewright.workspace.graph import open_repo, plan
from facewright.workspace.layout import Workspace

FROM_ELSEWHERE = "comes from elsewhere, so it may have trained on the test people"


def people_in(workspace: Workspace, role: Role) -> IntArray:
    """Give the ids of the people in a role, as labelled and as cleaned."""
    dataset = open_dataset(workspace)
    chosen = dataset.verified(role)
    return np.union1d(dataset.faces.identities[chosen], dataset.decisions.identities[chosen])


def present_pack(workspace: Workspace) -> Entrant:
    """Give the pack on the present data. A partial run leaves results of earlier data in out/."""
    with open_repo(workspace) as repo:
        fresh = {stage.name for stage in plan(repo, []) if not stage.may_run}
    if "evaluate" not in fresh:
        raise UserError(
            f"{workspace.root}: the stage evaluate is not up to date, so there is no present test "
            "data. Run `facewright run evaluate` first."
        )
    return pack_entrant(workspace, fresh)


def pack_entrant(workspace: Workspace, fresh: set[str]) -> Entrant:
    """Give the pack's results from these stages."""
    stored = stored_results(workspace, "pack")
    results = {name: result for name, result in stored.items() if scoring_stage(name) in fresh}
    for timed in load_findings(workspace.metrics, {"latency"} & fresh).values():
        times, cpu = timed.details["pack"], timed.details["cpu"]
        results[HELD_OUT] = with_latency(results[HELD_OUT], times, cpu)
    return Entrant("pack", "the workspace's pack", results)


def rescored(
    entrant: Entrant, model: Path, workspace: Workspace, names: list[str] | None = None
) -> Entrant:
    """Score a model on these test sets, or all. Its latency stays, as they have no part in it."""
    results = score_model(workspace, find_pack(str(model)).recogniser, names)
    if (timed := entrant.timed) and HELD_OUT in results:
        times = Findings(timed.figures, {}).under("latency")
        results[HELD_OUT] = with_latency(results[HELD_OUT], times, timed.about["cpu"])
    return replace(entrant, results=entrant.results | results)


def advantages(
    client: MlflowClient, version: ModelVersion, stored: Entrant, workspace: Workspace
) -> list[str]:
    """Say where a version may have trained on the present test people."""
    trained, tested = people_trained_on(client, version, workspace), people_in(workspace, Role.TEST)
    found = []
    if trained is None:
        found.append(FROM_ELSEWHERE)
    elif seen := len(np.intersect1d(trained, tested)):
        found.append(f"trained on {seen} of the {len(tested)} test people, which flatters it")
    for name, now in stored_results(workspace, "pack").items():
        then = stored.results.get(name)
        if name != HELD_OUT and not (then and then.data == now.data):
            found.append(f"may have been trained before the people of {name} were kept out")
    return found
