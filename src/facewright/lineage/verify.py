"""Rehashes every copy of what a version consists of."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from facewright.errors import UserError
from facewright.files import sha256
from facewright.lineage.backward import title_of
from facewright.lineage.history import History
from facewright.lineage.store import Store
from facewright.lineage.targets import Target
from facewright.progress import progress
from facewright.workspace import mlflow_store
from facewright.workspace.objects import FOLDER, is_intact, object_name

_PRESENT = "the present version"
_THREADS = 4


@dataclass(frozen=True)
class Problem:
    file: str
    """Its path in the workspace."""
    problem: Literal["altered", "missing", "added"]
    place: str
    """Where that copy is, or should be."""
    needed_by: list[str]


@dataclass
class Verification:
    verified: list[str]
    copies: int = 0
    """The files that were rehashed."""
    not_pushed: int = 0
    problems: list[Problem] = field(default_factory=list)


def files_under(root: Path, path: str) -> list[str]:
    """List the files that a file or folder of the workspace has now."""
    found = [root / path, *(root / path).rglob("*")]
    return [file.relative_to(root).as_posix() for file in found if file.is_file()]


def _remote_is_intact(store: Store, digest: str) -> bool:
    assert store.remote
    store.cache.mkdir(exist_ok=True)
    # Beside the cache: a shard may be too large for /tmp, and is personal data.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=store.cache) as scratch:
        store.remote.store.download(object_name(digest), copy := Path(scratch, "object"))
        return is_intact(copy, digest)


def _stored(store: Store, digest: str, local: bool) -> dict[str, bool]:
    """Say of each stored copy of an object whether it is whole."""
    file = store.local(digest)
    copies = {str(file): is_intact(file, digest)} if file.exists() else {}
    if not (local and copies) and store.remote and object_name(digest) in store.pushed:
        copies[f"{store.remote.store.url}/{object_name(digest)}"] = _remote_is_intact(store, digest)
    return copies


def _check_stored(
    store: Store, objects: Mapping[tuple[str, str], list[str]], local: bool, result: Verification
) -> set[str]:
    """Check each (path, hash), and give the hashes whose nearest copy is whole."""
    digests, found = list({digest: None for _, digest in objects}), {}
    with (
        progress("Rehashing", len(digests), "files") as advance,
        ThreadPoolExecutor(_THREADS) as pool,
    ):
        checked = pool.map(lambda digest: _stored(store, digest, local), digests)
        for digest, copies in zip(digests, checked, strict=True):
            found[digest] = copies
            result.copies += len(copies)
            result.not_pushed += bool(
                copies and not local and object_name(digest) not in store.pushed
            )
            advance(1)
    for (path, digest), owners in objects.items():
        altered = [place for place, whole in found[digest].items() if not whole]
        result.problems += [Problem(path, "altered", place, owners) for place in altered]
        if not found[digest]:
            result.problems.append(Problem(path, "missing", str(store.local(digest)), owners))
    return {digest for digest, copies in found.items() if next(iter(copies.values()), False)}


def _working_copy(
    root: Path, path: str, recorded: Mapping[str, str], owners: list[str]
) -> Iterator[Problem]:
    here = files_under(root, path)
    for name in sorted({*here, *recorded}):
        if name not in here or name not in recorded:
            yield Problem(name, "added" if name in here else "missing", str(root / name), owners)
        elif not is_intact(root / name, recorded[name]):
            yield Problem(name, "altered", str(root / name), owners)


def _registry(history: History, models: Iterable[str], result: Verification) -> None:
    """Check the copies in MLflow, from which models are deployed."""
    from facewright.lineage.registry import recorded_versions
    from facewright.lineage.results import download
    from facewright.workspace.registered import address_of

    client = mlflow_store.open_existing(history.workspace, "verify")
    weights = {step.hash: step.sha256 for _, step in history.makers.values()}
    for digest in models:
        for version in recorded_versions(client, digest):
            file, address = "out/model/model.onnx", address_of(version)
            place = f"MLflow's copy, {version.source}/model.onnx"
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    copy = download(client, str(version.run_id), "model/model.onnx", scratch)
                except UserError:
                    result.problems.append(Problem(file, "missing", place, [address]))
                    continue
                result.copies += 1
                if sha256(copy) != (weights.get(digest) or version.tags["sha256"]):
                    result.problems.append(Problem(file, "altered", place, [address]))


def _wanted(history: History, targets: list[Target]) -> dict[str, list[tuple[str, str]]]:
    """Give each target's files by its title, with those of the earlier models that it used."""
    wanted, waiting = {}, list(targets)
    if not targets:
        kept = (x for x in history.handed_out if x[0].version.id not in history.pruned)
        wanted, waiting = (
            {_PRESENT: list(history.present.files.items())},
            [Target(*x) for x in kept],
        )
    for target in waiting:
        run, step = target
        title = title_of(history, step) if step else f"version {run.version.id}"
        if title not in wanted:
            wanted[title] = list((target.needs if targets else run.version).files.items())
            waiting += [Target(*home) for home in history.borrowed(run.version).values()]
    return wanted


def verify(history: History, targets: list[Target], local: bool) -> Verification:
    """Check the targets, or else the present version and those of every model and release."""
    store, root, wanted = history.store, history.workspace.root, _wanted(history, targets)
    outs: dict[tuple[str, str], list[str]] = {}
    for title, files in wanted.items():
        for out in files:
            outs.setdefault(out, []).append(title)
    if not outs:
        raise UserError(f"{root}: has no version to verify yet. Make one: facewright run")
    result = Verification(list(wanted))
    local = local or not store.remote
    listings = {out: owners for out, owners in outs.items() if out[1].endswith(FOLDER)}
    whole = _check_stored(store, listings, local, result)
    objects: dict[tuple[str, str], list[str]] = {}
    for (path, digest), owners in outs.items():
        if digest.endswith(FOLDER) and digest not in whole:
            continue
        recorded = store.contents(path, digest)
        for file in recorded.items():
            objects[file] = list(dict.fromkeys([*objects.get(file, []), *owners]))
        # A clone that has not pulled has no working copy, and needs none.
        if history.present.files.get(path) == digest and history.workspace.out.exists():
            result.copies += len(recorded)
            result.problems += _working_copy(root, path, recorded, owners)
    _check_stored(store, objects, local, result)
    if mlflow_store.has_runs(history.workspace):
        _registry(history, [digest for path, digest in outs if path == "out/model"], result)
    return result
