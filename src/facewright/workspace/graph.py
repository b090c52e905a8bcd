"""The stages as DVC sees them: their order, why they are stale, and what they read and wrote."""

import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import networkx as nx
from dvc import dvcfile
from dvc.dependency import ParamsDependency
from dvc.exceptions import DvcException, ReproductionError
from dvc.repo import Repo
from dvc.stage import PipelineStage
from dvc.stage import run as dvc_run
from dvc.utils.serialize import modify_yaml

from facewright.errors import UserError
from facewright.files import atomic
from facewright.workspace.layout import Workspace
from facewright.workspace.settings import flatten

PREFLIGHT = "preflight"
COMMAND = "python -m facewright.tasks "
_LOCK_ADVICE = ". Restore it from git, or delete it: finished stages come back from DVC's cache."


@dataclass(frozen=True)
class StageState:
    """A stage's params, and the DVC hash of each file or folder that it reads and writes."""

    name: str
    params: dict[str, Any]
    deps: dict[str, str]
    outs: dict[str, str]

    def fingerprint(self) -> str:
        """Hash all of it."""
        parts = json.dumps([self.name, self.params, self.deps, self.outs], sort_keys=True)
        return hashlib.sha256(parts.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class PlannedStage:
    name: str
    upstream: list[str]
    changes: list[str]
    """Why the stage is stale in itself."""
    waits_for: list[str]
    """Stages before it that may run. If their outputs come out the same, it will not."""

    @property
    def may_run(self) -> bool:
        return bool(self.changes or self.waits_for)


def silence_dvc() -> None:
    """Keep DVC's commentary and progress bars off the terminal. Its errors are still raised."""
    logging.getLogger("dvc").setLevel(logging.CRITICAL)


@contextmanager
def open_repo(workspace: Workspace) -> Iterator[Repo]:
    """Open the workspace's DVC repository."""
    silence_dvc()
    try:
        with Repo(str(workspace.root)) as repo:
            yield repo
    except DvcException as error:
        cause = (isinstance(error, ReproductionError) and error.__cause__) or error
        if not isinstance(cause, DvcException):
            raise cause from None  # a stage's own error, which DVC wrapped
        advice = _LOCK_ADVICE if "dvc.lock" in str(cause) else ""
        raise UserError(f"{workspace.root}: DVC stopped: {cause}{advice}") from error


def _name(stage: PipelineStage) -> str:
    # DVC's own `addressing` is relative to the current folder.
    return str(stage.name if stage.path_in_repo == "dvc.yaml" else _address(stage))


def _address(stage: PipelineStage) -> str:
    return f"{stage.path_in_repo}:{stage.name}"


def is_users_own(name: str) -> bool:
    """Tell whether a stage comes from a dvc.yaml in a subfolder."""
    return ":" in name


def _stages(repo: Repo) -> dict[str, PipelineStage]:
    return {_name(stage): stage for stage in repo.index.stages if isinstance(stage, PipelineStage)}


def plan(repo: Repo, targets: list[str]) -> list[PlannedStage]:
    """Order the targets (all stages, if none) and what they need, and say what is stale."""
    stages = {name: stage for name, stage in _stages(repo).items() if name != PREFLIGHT}
    graph = nx.relabel_nodes(repo.index.graph.subgraph(stages.values()), _name).reverse()
    wanted = set() if targets else set(stages)
    for target in targets:
        matches = {name for name in stages if target in (name, name.partition("@")[0])}
        if not matches:
            raise UserError(f"There is no stage {target!r}. The stages are {', '.join(stages)}.")
        wanted = wanted.union(matches, *(nx.ancestors(graph, name) for name in matches))
    planned: dict[str, PlannedStage] = {}
    for name in nx.lexicographical_topological_sort(graph.subgraph(wanted), list(stages).index):
        upstream = [other for other in planned if graph.has_edge(other, name)]
        waits_for = [other for other in upstream if planned[other].may_run]
        planned[name] = PlannedStage(name, upstream, _changes(stages[name]), waits_for)
    return list(planned.values())


def _changes(stage: PipelineStage) -> list[str]:
    if not all(out.hash_info for out in stage.outs):
        return ["never run"]
    changes = ["command changed"] if stage.cmd_changed or stage.always_changed else []
    for dep in stage.deps:
        if isinstance(dep, ParamsDependency):
            old, new = flatten(dep.hash_info.value or {}), flatten(dep.read_params())
            differing = [key for key in new | old if old.get(key) != new.get(key)]
            changes += [_param_change(key, old.get(key), new.get(key)) for key in differing]
        else:
            changes += [f"{dep.def_path} {how}" for how in dep.status().values()]
    changes += [f"{out.def_path} {how}" for out in stage.outs for how in out.status().values()]
    return list(dict.fromkeys(changes))


def _param_change(key: str, old: Any, new: Any) -> str:
    if key.startswith("pins.rounds."):
        key = key.split(".", 3)[3]
    elif key.startswith("pins.test_sets."):
        if key.endswith(".content"):
            return "the test set changed"
        key = key.removeprefix("pins.").replace(".pooling.", ".")
    elif key.startswith("pins."):
        return f"{key.split('.')[1].replace('report', 'settings')} changed"
    return f"{key}: {old} -> {new}"


def _state(stage: PipelineStage, value: Callable[[Any], Any], outs: bool) -> StageState:
    params = [dep for dep in stage.deps if isinstance(dep, ParamsDependency)]
    return StageState(
        _name(stage),
        # Through JSON, to be rid of the YAML reader's own types.
        json.loads(json.dumps({key: part for dep in params for key, part in value(dep).items()})),
        {dep.def_path: value(dep) for dep in stage.deps if dep not in params},
        {out.def_path: value(out) if outs else "" for out in stage.outs},
    )


def recorded_states(repo: Repo) -> dict[str, StageState]:
    """Read the entries of `dvc.lock`."""
    return {
        name: _state(stage, lambda entry: entry.hash_info.value, outs=True)
        for name, stage in _stages(repo).items()
        if all(entry.hash_info for entry in stage.deps + stage.outs)
    }


def current_state(repo: Repo, name: str, outs: bool) -> StageState:
    """Hash a stage's deps as they are on disk, and its outs too if asked."""
    return _state(_stages(repo)[name], lambda entry: entry.get_hash().value, outs)


@contextmanager
def _modify_atomically(path: str, fs: Any) -> Iterator[Any]:
    # DVC empties dvc.lock and then writes it piece by piece, so a kill would leave a part of it.
    with atomic(Path(path)) as partial:
        if Path(path).exists():
            shutil.copy(path, partial)
        with modify_yaml(str(partial), fs) as data:
            yield data


def reproduce(repo: Repo, name: str, function: Callable[[], None]) -> bool:
    """Do `dvc repro -s NAME`, with `function` in place of a Facewright stage's command.

    DVC still decides whether to run, restores from its run cache, and records the result. Only
    the new interpreter is saved, with its seconds of imports. Return whether the command ran.
    """
    stage, shell = _stages(repo)[name], dvc_run.cmd_run
    ran = False

    def command(*arguments: Any, **options: Any) -> None:
        nonlocal ran
        ran = True
        if stage.cmd == COMMAND + name:
            function()
        else:
            shell(*arguments, **options)

    with (
        patch.object(dvc_run, "cmd_run", command),
        patch.object(dvcfile, "modify_yaml", _modify_atomically),
    ):
        repo.reproduce(f"{stage.path}:{stage.name}", single_item=True)
    return ran
