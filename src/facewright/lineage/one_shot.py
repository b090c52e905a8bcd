"""A run for a one-shot command, on the server that MLFLOW_TRACKING_URI names."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from facewright.evaluation.result import Result
from facewright.lineage.results import log_results
from facewright.lineage.tracking import Experiment, Run
from facewright.models.packs import Pack
from facewright.workspace.mlflow_store import TRACKING_VARIABLE, check_tracking_server, connect
from facewright.workspace.settings import StorageConfig, flatten


@contextmanager
def one_shot_run(command: str) -> Iterator[Run]:
    check_tracking_server()
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or StorageConfig().experiment
    runs = Experiment.open(connect(os.environ[TRACKING_VARIABLE]), name, None, "none")
    with runs.closing(runs.create_run(command, {"facewright.launcher": "command"})) as run:
        yield run


def log_pack(run: Run, pack: Pack) -> None:
    hashes = {"detector": pack.detector_fingerprint, "recogniser": pack.recogniser_fingerprint}
    run.log_params({"models": {"pack": pack.name}, "pins": hashes})


def log_one_shot(command: str, pack: Pack, result: Mapping[str, Any]) -> None:
    """Log the numbers in a command's result, and the models behind them."""
    with one_shot_run(command) as run:
        log_pack(run, pack)
        numbers = {k: v for k, v in flatten(result).items() if isinstance(v, int | float)}
        run.log_metrics({key.replace(".", "/"): value for key, value in numbers.items()})


def log_result(result: Result) -> None:
    """Log an evaluation under the metric names that the stages use."""
    with one_shot_run(f"evaluate {result.protocol}") as run:
        run.log_params({"data": result.data, "confidence": result.confidence, **result.about})
        run.log_metrics(result.metrics())
        log_results(run, {result.protocol: result})
