"""Evaluation results as artifacts of a run, so that any run can be compared later."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from facewright.errors import UserError
from facewright.evaluation.result import RESULT, Result
from facewright.lineage.tracking import Run

RESULTS_TAG = "facewright.test_sets"
"""The names of a run's test sets, as a JSON list."""
DATA_TAG = "facewright.data."
_FOLDER = "results"


def log_results(run: Run, results: Mapping[str, Result]) -> None:
    """Store a result, with its replicates, for each test set."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, result in results.items():
            result.save(Path(scratch, name, RESULT))
        run.log_folder(_FOLDER, Path(scratch))
    run.set_tags({f"{DATA_TAG}test set {name}": result.data for name, result in results.items()})
    run.set_tags({RESULTS_TAG: json.dumps(list(results))})


def download(client: MlflowClient, run: str, path: str, folder: str) -> Path:
    """Copy one of a run's artifacts into a folder."""
    try:
        return Path(client.download_artifacts(run, path, folder))
    except (MlflowException, OSError) as error:
        raise UserError(
            f"MLflow's run {run}: its artifact {path} cannot be read. Restore the artifact store, "
            "or choose another run."
        ) from error


def load_results(client: MlflowClient, run: str, tags: Mapping[str, str]) -> dict[str, Result]:
    """Read what `log_results` stored, if anything."""
    with tempfile.TemporaryDirectory() as scratch:
        return {
            name: Result.load(download(client, run, f"{_FOLDER}/{name}/{RESULT}", scratch))
            for name in json.loads(tags.get(RESULTS_TAG, "[]"))
        }
