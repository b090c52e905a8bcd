"""Puts other models on a workspace's present test data, for `compare` and the promotion gate."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from facewright.arrays import IntArray
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.lineage.registry import people_trained_on
from facewright.models.packs import find_pack
from facewright.reports.comparison import Entrant
from facewright.tasks.dataset import DECISIONS, Dataset, read_roles
from facewright.tasks.results import HELD_OUT, score_model, stored_results
from facewright.workspace.layout import Workspace

FROM_ELSEWHERE = "comes from elsewhere, so it may have trained on the test people"


def people_in(workspace: Workspace, role: Role) -> IntArray:
    """Give the ids of the people in a role, as labelled and as cleaned."""
    out = workspace.out
    faces, decisions = FaceSet.open(out / "faces"), Decisions.load(out / "dataset" / DECISIONS)
    chosen = Dataset(faces, read_roles(out / "split.parquet"), decisions).verified(role)
    return np.union1d(faces.identities[chosen], decisions.identities[chosen])


def pack_entrant(workspace: Workspace) -> Entrant:
    return Entrant("pack", "the workspace's pack", stored_results(workspace, "pack"))


def rescored(
    entrant: Entrant, model: Path, workspace: Workspace, names: list[str] | None = None
) -> Entrant:
    """Score a model on these test sets, or all. Its latency stays, as they have no part in it."""
    results = score_model(workspace, find_pack(str(model)).recogniser, names)
    if (timed := entrant.timed) and HELD_OUT in results:
        new = results[HELD_OUT]
        times = {name: x for name, x in timed.figures.items() if name.startswith("latency/")}
        about = new.about | {"cpu": timed.about["cpu"]}
        results = results | {HELD_OUT: replace(new, figures=new.figures | times, about=about)}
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
            found.append(f"was trained before the people of {name} were kept out of training")
    return found
