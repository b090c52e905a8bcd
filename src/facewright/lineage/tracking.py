"""MLflow runs: a parent for each flow, and a child for each stage."""

import getpass
import json
import math
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

from facewright import __version__
from facewright.workspace.findings import Findings
from facewright.workspace.graph import StageState
from facewright.workspace.settings import flatten

WORKSPACE_TAG = "facewright.workspace"
STAGE_TAG = "facewright.stage"
STATE_TAG = "facewright.state"
ORIGIN_TAG = "facewright.made_by_run"
_RESULT_TAG = "facewright.result"


def _safe(name: str) -> str:
    """Replace what MLflow refuses in a name, such as the @ of a round."""
    return re.sub(r"[^\w./ -]", "_", name)


@dataclass(frozen=True)
class Run:
    """One MLflow run. Each method is one request."""

    client: MlflowClient
    id: str

    def log_metrics(self, values: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        metrics = [
            Metric(_safe(name), float(value), now, step)
            for name, value in values.items()
            if math.isfinite(value)
        ]
        self.client.log_batch(self.id, metrics=metrics)

    def log_step(self, step: int, values: Mapping[str, float]) -> None:
        """Add a point to the curves of a training run."""
        self.log_metrics({f"steps/{name}": value for name, value in values.items()}, step)

    def log_params(self, tree: Mapping[str, Any]) -> None:
        # Two names that differ only in refused characters become one; config.yaml has both.
        values = {_safe(name): str(value) for name, value in flatten(tree).items()}
        params = [Param(name, value) for name, value in values.items()]
        self.client.log_batch(self.id, params=params)

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.client.log_batch(self.id, tags=[RunTag(_safe(name), x) for name, x in tags.items()])

    def log_file(self, name: str, content: bytes) -> None:
        folder, _, file = _safe(name).rpartition("/")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, file).write_bytes(content)
            self.client.log_artifact(self.id, str(Path(scratch, file)), folder or None)

    def log_folder(self, name: str, folder: Path) -> None:
        self.client.log_artifacts(self.id, str(folder), name)

    def log_datasets(self, hashes: Mapping[str, str], context: str) -> None:
        """Record files and folders by their DVC hash."""
        tags = [InputTag("mlflow.data.context", context)]
        datasets = [
            DatasetInput(Dataset(path, digest, "local", json.dumps({"uri": path})), tags)
            for path, digest in hashes.items()
        ]
        self.client.log_inputs(self.id, datasets)

    def log_result(self, state: StageState) -> None:
        """Record a stage's outs, and let later runs that find it cached link here."""
        self.log_datasets(state.outs, "output")
        self.client.set_tag(self.id, _RESULT_TAG, state.fingerprint())


@dataclass(frozen=True)
class Experiment:
    """The runs of one workspace within an MLflow experiment."""

    client: MlflowClient
    id: str
    workspace: str

    @classmethod
    def open(cls, client: MlflowClient, name: str, artifacts: str | None, workspace: str) -> Self:
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        tags = {"mlflow.experimentKind": "custom_model_development"}
        identifier = (
            found.experiment_id if found else client.create_experiment(name, artifacts, tags)
        )
        return cls(client, identifier, workspace)

    def create_run(self, name: str | None, tags: Mapping[str, str]) -> Run:
        common = {
            "mlflow.user": getpass.getuser(),
            "mlflow.source.name": "facewright",
            "facewright.version": __version__,
            WORKSPACE_TAG: self.workspace,
        }
        return Run(
            self.client, self.client.create_run(self.id, None, common | {**tags}, name).info.run_id
        )

    @contextmanager
    def closing(self, run: Run) -> Iterator[Run]:
        """Close a run with the way in which the block ended."""
        status = "KILLED"  # by Ctrl-C, or by Prefect's own exception for a signal
        try:
            yield run
            status = "FINISHED"
        except (Exception, SystemExit):
            status = "FAILED"
            raise
        finally:
            self.client.set_terminated(run.id, status)

    @contextmanager
    def stage(self, parent: str, state: StageState, tags: Mapping[str, str]) -> Iterator[Run]:
        """Yield a child run that has the stage's params and deps."""
        tags = {"mlflow.parentRunId": parent, STAGE_TAG: state.name, **tags}
        with self.closing(self.create_run(state.name, tags)) as run:
            run.log_params(state.params)
            run.log_datasets(state.deps, "input")
            yield run

    def log_cached(self, parent: str, state: StageState, found: Iterable[Findings]) -> None:
        """Add a child for a stage that did not run, linked to the run that made its outs."""
        tags = {STATE_TAG: "cached"}
        if origin := self.maker_of(state):
            link = f"#/experiments/{self.id}/runs/{origin}"
            tags |= {ORIGIN_TAG: origin, "mlflow.note.content": f"Cached from [this run]({link})."}
        with self.stage(parent, state, tags) as run:
            run.log_datasets(state.outs, "output")
            for findings in found:
                run.log_metrics(findings.metrics)

    def stages_under(self, parent: str) -> set[str]:
        children = self.client.search_runs([self.id], f"tags.`mlflow.parentRunId` = '{parent}'")
        return {child.data.tags[STAGE_TAG] for child in children}

    def maker_of(self, state: StageState) -> str | None:
        """Find the run that made these outs from these deps, if this store has it."""
        query = f"tags.`{_RESULT_TAG}` = '{state.fingerprint()}'"
        runs = self.client.search_runs([self.id], query, max_results=1)
        return str(runs[0].info.run_id) if runs else None

    def close_abandoned(self, but: str | None = None) -> None:
        """Mark this workspace's open runs as killed. Call it only while holding the workspace."""
        query = f"attributes.status = 'RUNNING' and tags.`{WORKSPACE_TAG}` = '{self.workspace}'"
        for run in self.client.search_runs([self.id], query):
            if run.info.run_id != but:
                self.client.set_terminated(run.info.run_id, "KILLED")
