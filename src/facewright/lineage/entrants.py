"""Finds what a reviewer names: a run, a registered model, or a saved result."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from facewright.errors import UserError
from facewright.evaluation.result import RESULT, Result
from facewright.reports.comparison import LATENCY, Entrant, with_latency
from facewright.workspace.registered import SCHEME, address_of, find_version, versions_of

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.entities.model_registry import ModelVersion

MODEL_TAG = "facewright.model"
_COUNTS = {
    "ingest/inputs": "input files",
    "deduplicate/kept": "kept faces",
    "deduplicate/people": "kept people",
    "split/train/people": "training labels",
    "split/test/people": "test labels",
}


def saved_entrant(path: Path) -> Entrant:
    """Read what a one-shot command wrote with `--out`, or a stage's folder of the same kind."""
    file = path / RESULT if path.is_dir() else path
    if not file.is_file():
        raise UserError(
            f"{path}: holds no {RESULT}. Give a folder from `facewright evaluate ... --out`."
        )
    result = Result.load(file)
    if (timing := file.with_name("latency.json")).is_file():
        try:
            latency = json.loads(timing.read_bytes())
            track = {"track": int(latency["track"])} if latency["track"] else {}
            times = {"median_ms": float(latency["median_ms"]), **track}
            result = with_latency(result, times, latency["cpu"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{timing}: damaged. Delete it, or evaluate again.") from error
    name = file.resolve().parent.name if file.name == RESULT else file.stem
    return Entrant(name, str(path), {result.protocol: result}, dict(result.about))


def _search(client: "MlflowClient", query: str, most: int) -> "list[Run]":
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return list(client.search_runs(experiments, query, max_results=most))


def run_entrant(client: "MlflowClient", run: "Run") -> Entrant:
    from facewright.lineage.results import DATA_TAG, load_results

    tags, metrics = run.data.tags, run.data.metrics
    data = {key.removeprefix(DATA_TAG): x for key, x in tags.items() if key.startswith(DATA_TAG)}
    data |= {title: f"{metrics[key]:,.0f}" for key, title in _COUNTS.items() if key in metrics}
    results = load_results(client, run.info.run_id, tags)
    origin = ", ".join(filter(None, [tags.get(MODEL_TAG), f"run {run.info.run_id}"]))
    return Entrant(run.info.run_name, origin, results, run.data.params, data, tags.get(MODEL_TAG))


def version_entrant(client: "MlflowClient", version: "ModelVersion") -> Entrant:
    """Give a version with the results of the latest run that evaluated it, if there is one."""
    from facewright.lineage.results import RESULTS_TAG

    address = address_of(version)
    query = f"tags.`{MODEL_TAG}` = '{address}' and tags.`{RESULTS_TAG}` LIKE '%'"
    runs = _search(client, query, 20)
    runs.sort(key=lambda run: LATENCY not in run.data.metrics)
    found = run_entrant(client, runs[0]) if runs else Entrant("", address, {})
    aliases = f" ({', '.join(sorted(version.aliases))})" if version.aliases else ""
    return replace(found, name=f"v{version.version}{aliases}", address=address)


def as_address(client: "MlflowClient", model: str, name: str) -> str | None:
    """Spell out a version (`3`, `v3`) or an alias of the workspace's own model."""
    if name.startswith(SCHEME):
        return name
    if re.fullmatch(r"v?[0-9]{1,9}", name):
        return f"models:/{model}/{int(name.removeprefix('v'))}"
    aliases = {"champion", "candidate"}.union(*(x.aliases for x in versions_of(client, model)))
    return f"models:/{model}@{name}" if name in aliases else None


def tracked_entrant(client: "MlflowClient", model: str, name: str) -> Entrant:
    """Find a version, an alias, or a run by its id or name. A stage's run means its parent."""
    if address := as_address(client, model, name):
        return version_entrant(client, find_version(client, address))
    key = "run_id" if re.fullmatch("[0-9a-f]{32}", name) else "run_name"
    quote = '"' if "'" in name else "'"
    runs = [] if quote in name else _search(client, f"attributes.{key} = {quote}{name}{quote}", 5)
    if not runs:
        raise UserError(
            f"{name}: no such file, run or alias. Give an MLflow run's id or name, a version or "
            "alias, `pack`, an ONNX file, or a folder that `facewright evaluate ... --out` wrote."
        )
    if len(runs) > 1:
        ids = ", ".join(run.info.run_id for run in runs)
        raise UserError(f"{name}: several runs have this name. Give an id. The latest are {ids}.")
    parent = runs[0].data.tags.get("mlflow.parentRunId")
    return run_entrant(client, client.get_run(parent) if parent else runs[0])
