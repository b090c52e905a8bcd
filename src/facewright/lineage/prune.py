"""Frees the versions that nothing depends on.

`dvc gc` deletes whatever it does not know. This deletes only what a record of this workspace names.
"""

import uuid
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from facewright.errors import UserError
from facewright.lineage.backward import title_of
from facewright.lineage.history import History, committed_locks
from facewright.lineage.records import Pruning, RunRecord, save_record
from facewright.lineage.steps import SALT, Step, Version
from facewright.lineage.store import MissingError, Store
from facewright.workspace import mlflow_store
from facewright.workspace.commits import git
from facewright.workspace.objects import FOLDER, object_name
from facewright.workspace.remote import present_digests

if TYPE_CHECKING:
    from mlflow import MlflowClient


@dataclass(frozen=True)
class Plan:
    kept: dict[str, list[str]]
    """Why each version stays."""
    freed: list[str]
    local: list[str]
    """The objects to delete from DVC's cache."""
    remote: list[str]
    bytes: int
    """In the cache."""
    shared_cache: bool


def _refuse_unrecorded(history: History, client: "MlflowClient", trained: Container[str]) -> None:
    """Another copy's model may rest on the remote's objects of a version that looks free here."""
    from facewright.lineage.registry import versions_of_workspace
    from facewright.workspace.registered import address_of

    if not history.store.remote:
        return
    digest = next((x.version.files[SALT] for x in history.runs if SALT in x.version.files), None)
    found = versions_of_workspace(client, history.store.file(SALT, digest)) if digest else []
    if unknown := [version for model, version in found if model not in trained]:
        raise UserError(
            f"Nothing was pruned, as no record here says what {address_of(unknown[0])} depends "
            "on. Run `facewright push --commit MESSAGE` in the copy that made it, or delete that "
            "version in MLflow."
        )


def _still_wanted(history: History) -> Iterator[tuple[RunRecord, Step]]:
    """Give the releases, and the models but for those that were deleted from the registry."""
    if not mlflow_store.has_runs(history.workspace):
        yield from history.handed_out
        return
    from facewright.lineage.registry import knows_run, recorded_versions

    client = mlflow_store.open_existing(history.workspace, "prune")
    yield from ((run, step) for run, step in history.handed_out if step.name != "train")
    trained = {x.hash: None for run in history.runs for x in run.steps if x.name == "train"}
    _refuse_unrecorded(history, client, trained)
    for digest in trained:
        runs = [x for x in history.runs if x.model and x.version.steps["train"].hash == digest]
        # A store that never saw a run, as in a clone, cannot say that its model was deleted.
        if recorded_versions(client, digest) or not all(knows_run(client, x.id) for x in runs):
            yield from filter(None, [history.home_of(digest)])


def _pinned(history: History) -> Iterator[tuple[str, Version]]:
    """Give what must stay, and why."""
    root = history.workspace.root
    yield "the present version", history.present
    refs = git(root, "for-each-ref", "--format=%(refname)").split()
    for ref, (lock, _) in zip(refs, committed_locks(root, refs), strict=True):
        yield f"git's {ref.split('/', 2)[-1]}", lock
    for run, step in _still_wanted(history):
        if run.version.id not in history.pruned:  # by a clone that saw its model deleted
            yield title_of(history, step), run.version


def _objects(store: Store, path: str, digest: str) -> set[str]:
    return {digest, *store.contents(path, digest).values()}


def plan_pruning(history: History) -> Plan:
    store, pinned = history.store, list(_pinned(history))  # not by reason: two may share one
    for _, version in pinned:
        for run, step in history.borrowed(version).values():
            pin = f"{title_of(history, step)}, which a later version uses", run.version
            if pin not in pinned and run.version.id not in history.pruned:
                pinned.append(pin)
    holds = [(why, set(version.files.items())) for why, version in pinned]
    recorded = {name: set(run.version.files.items()) for name, run in history.versions.items()}
    every = set().union(*recorded.values())
    # A stage that a run did not reach depends on what it read then.
    read = {dep for _, x in pinned for step in x.steps.values() for dep in step.deps.items()}
    others = {("an output", digest) for digest in present_digests(history.workspace)}
    needed = set().union(*(held for _, held in holds), read & every, others)
    keep: set[str] = set()
    for out in needed:
        try:
            keep |= _objects(store, *out)
        except MissingError as error:
            why = next((why for why, held in holds if out in held), "the present version")
            raise UserError(f"Nothing was pruned, as {why} cannot be read: {error}") from error
    free: set[str] = set()
    for out in every - needed:
        with suppress(MissingError):  # pruned before, or never brought here
            free |= _objects(store, *out) - keep
    kept = {
        name: [why for why, held in holds if files <= held] or ["its data is in others"]
        for name, files in recorded.items()
        if {digest for _, digest in files} <= keep
    }
    shared = not store.cache.resolve().is_relative_to(history.workspace.root)
    local = [] if shared else sorted(x for x in free if store.local(x).exists())
    return Plan(
        kept=kept,
        freed=[name for name in recorded if name not in kept and name not in history.pruned],
        local=local,
        remote=sorted(digest for digest in free if object_name(digest) in store.pushed),
        bytes=sum(store.local(digest).stat().st_size for digest in local),
        shared_cache=shared,
    )


def prune(history: History, plan: Plan) -> None:
    """Carry a plan out. If this is cut short, the next plan holds the rest."""
    store = history.store
    if plan.freed:
        save_record(history.workspace.root, Pruning(id=uuid.uuid4().hex, versions=plan.freed))
    # On a remote, a folder's listing vouches for its files. In the cache, it says what is left.
    for digest in sorted(plan.remote, key=lambda digest: not digest.endswith(FOLDER)):
        assert store.remote
        store.remote.store.delete(object_name(digest))
    for digest in sorted(plan.local, key=lambda digest: digest.endswith(FOLDER)):
        store.local(digest).unlink()
