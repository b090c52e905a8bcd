"""A workspace's results by test set, and the scoring of any other model on the same data."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from facewright.attributes.table import read_attributes
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.evaluation.result import RESULT, Result
from facewright.tasks.dataset import DECISIONS, Dataset, read_roles
from facewright.tasks.evaluate import score_held_out
from facewright.testsets.config import HELD_OUT
from facewright.testsets.prepared import PreparedSet
from facewright.testsets.scoring import score_prepared
from facewright.workspace.layout import PREPARED, TEST_SETS, Workspace
from facewright.workspace.pinned import pinned_settings

__all__ = ["HELD_OUT", "open_dataset", "score_model", "stored_results", "training_faces"]


def open_dataset(workspace: Workspace) -> Dataset:
    out = workspace.out
    if not (out / "dataset" / DECISIONS).exists():
        raise UserError(f"{workspace.root}: has no cleaned dataset yet. Make it: facewright run")
    decisions = Decisions.load(out / "dataset" / DECISIONS)
    return Dataset(FaceSet.open(out / "faces"), read_roles(out / "split.parquet"), decisions)


def training_faces(workspace: Workspace) -> FaceSet:
    """Give the faces that the workspace's recogniser learns from."""
    dataset = open_dataset(workspace)
    return dataset.cleaned(dataset.verified(Role.TRAIN))


def stored_results(workspace: Workspace, model: Literal["trained", "pack"]) -> dict[str, Result]:
    """Read the results that the stages have written, by the test set's name or HELD_OUT."""
    folders = {HELD_OUT: workspace.out / "evaluation"}
    folders |= {folder.name: folder for folder in sorted(workspace.scores.glob("*"))}
    files = {name: folder / model / RESULT for name, folder in folders.items()}
    return {name: Result.load(file) for name, file in files.items() if file.exists()}


def score_model(
    workspace: Workspace, model: Path, names: Collection[str] | None = None
) -> dict[str, Result]:
    """Score a recogniser on the last run's test data, or on the sets with these `names`."""
    settings, results = pinned_settings(workspace), {}
    config, workers = settings.evaluate, settings.compute.workers
    for name in [HELD_OUT, *settings.test_sets] if names is None else names:
        if name == HELD_OUT:
            attributes = read_attributes(workspace.out / "described")
            result = score_held_out(open_dataset(workspace), attributes, model, config, workers)
        else:
            prepared = PreparedSet(workspace.root / TEST_SETS / name / PREPARED)
            pooling = settings.test_sets[name].pooling
            result = score_prepared(prepared, model, pooling, config, workers)
            result.about["test_set"] = name
        results[name] = result.with_overlap({})
    return results
