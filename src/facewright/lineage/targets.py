"""Finds the run, version, model or release that somebody names."""

import re
from pathlib import Path
from typing import NamedTuple

from facewright.errors import UserError
from facewright.files import sha256
from facewright.lineage.git import commits
from facewright.lineage.history import History, committed_locks, unrecorded
from facewright.lineage.records import RunRecord
from facewright.lineage.steps import PRODUCTS, Step, Version
from facewright.workspace.signoffs import Promotion, load_signoffs

_HASH = re.compile(r"[0-9a-f]{7,64}(\.dir)?")
_EXPORTED = re.compile(r"`out/(?:release|dataset)`\W+`([0-9a-f]{32}\.dir)`")
_STAGE_OF = {product: stage for stage, product in PRODUCTS.items()}


class Target(NamedTuple):
    run: RunRecord
    step: Step | None = None
    """What was named, unless that was a whole run."""

    @property
    def needs(self) -> Version:
        return self.run.version.behind(self.step.name) if self.step else self.run.version


def _by_hash(history: History, digest: str | None) -> list[Target]:
    home = history.home_of(digest) if digest else None
    return [Target(*home)] if home else []


def _present(history: History, name: str) -> list[Target]:
    if name == "latest":
        return [Target(run) for run in history.runs if run.steps][-1:]
    step = history.present.steps.get(_STAGE_OF.get(name, name))
    return _by_hash(history, step.hash if step and name in _STAGE_OF else None)


def _recorded_model(history: History, name: str) -> list[Target]:
    if re.fullmatch(r"(models:/[\w.-]+@)?champion", name):
        moves = [x for x in load_signoffs(history.workspace, Promotion) if x.action != "refused"]
        named = [x.model for x in moves if x.model.address.startswith(f"{name.partition('@')[0]}/")]
        models = named if "@" in name else [x.model for x in moves]
        return _by_hash(history, models[-1].dvc_hash if models else None)
    registered = [(x.model, x.version.steps["train"].hash) for x in history.runs if x.model]
    if name == "candidate":
        return _by_hash(history, registered[-1][1] if registered else None)
    number = name.removeprefix("v")
    hashes = {digest for at, digest in registered if at == name or at.rpartition("/")[2] == number}
    return [target for digest in sorted(hashes) for target in _by_hash(history, digest)]


def _run(history: History, name: str) -> list[Target]:
    runs = [run for run in history.runs if name and name in (run.id, run.name)]
    if runs or not _HASH.fullmatch(name):
        return list(map(Target, runs))
    runs = [run for run in history.runs if run.id.startswith(name)]
    runs += [run for version, run in history.versions.items() if version.startswith(name)]
    products = [step for run in history.runs for step in run.steps if step.product]
    hashes = {x.hash for x in products if any(y.startswith(name) for y in (x.hash, x.sha256 or ""))}
    return [*map(Target, runs), *(x for digest in hashes for x in _by_hash(history, digest))]


def _file(history: History, name: str) -> list[Target]:
    path = Path(name).expanduser()
    if (datasheet := path / "datasheet.md").is_file():
        stated = _EXPORTED.search(datasheet.read_text("utf-8", "replace"))
        return _by_hash(history, stated[1] if stated else None)
    if path.suffix != ".onnx" or not path.is_file():
        return []
    home = history.home_of_weights(sha256(path))
    return [Target(*home)] if home else []


def _revision(history: History, name: str) -> list[Target]:
    root = history.workspace.root
    try:
        commit = next(commits(root, "-1", "--end-of-options", name, "--", "dvc.lock"))
    except (UserError, StopIteration):
        return []
    ((lock, params),) = committed_locks(root, [commit.id])
    about = {"id": commit.id, "by": commit.author, "at": commit.at, "params": params}
    recorded = history.versions.get(lock.coherent().id)
    return [Target(recorded or unrecorded(history.store, lock, **about))]


def _in_registry(history: History, name: str) -> list[Target]:
    """Ask MLflow about an alias that was set there, which no record knows."""
    if not name.startswith("models:/"):
        return []
    from facewright.lineage.registry import identify
    from facewright.workspace.mlflow_store import open_existing
    from facewright.workspace.registered import find_version

    client = open_existing(history.workspace, name)
    return _by_hash(history, identify(client, find_version(client, name)).dvc_hash)


def find_target(history: History, name: str) -> Target:
    """Try each kind of name in turn."""
    for finder in (_present, _recorded_model, _run, _file, _revision, _in_registry):
        found = finder(history, name)
        if len(found) == 1:
            return found[0]
        if found:
            ids = ", ".join(step.hash if step else run.id for run, step in found[-5:])
            raise UserError(f"{name}: names several things in this history. Give one of {ids}.")
    raise UserError(
        f"{name}: not in the history of {history.workspace.root}. `facewright lineage` lists the "
        "runs. Give a run, a version, a git revision, an ONNX file, an export's folder, a model "
        "(v3, champion, candidate), or one of latest, model, dataset and release."
    )
