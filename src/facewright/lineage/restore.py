"""Brings a recorded version back, into the workspace or into a folder of its own."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from facewright.destination import new_folder
from facewright.errors import UserError
from facewright.files import atomic, write_text
from facewright.lineage.history import History
from facewright.lineage.lockfile import LOCK
from facewright.lineage.records import RunRecord
from facewright.lineage.steps import CHOICES, PARAMS, PREFLIGHT, Step
from facewright.lineage.store import MissingError
from facewright.lineage.verify import files_under
from facewright.progress import progress
from facewright.workspace.graph import COMMAND
from facewright.workspace.layout import Workspace
from facewright.workspace.objects import FOLDER, is_intact, md5, object_name
from facewright.workspace.pinning import write_params


def _gather(history: History, run: RunRecord) -> dict[str, Path]:
    """Have every file whole in the cache, before anything is replaced."""
    store, files = history.store, dict[str, str]()
    try:
        for path, digest in run.version.files.items():
            files |= store.contents(path, digest)
        with progress("Checking and pulling", len(files), "files") as advance:
            for path, digest in files.items():
                store.fetch(path, digest, check=True)
                advance(1)
    except MissingError:
        if not (pruning := history.pruned.get(run.version.id)):
            raise
        raise UserError(
            f"Version {run.version.id}: pruned by {pruning.by} on {pruning.at:%Y-%m-%d}, so its "
            "data is gone. `facewright lineage` lists the others."
        ) from None
    return {path: store.local(digest) for path, digest in files.items()}


def _place(root: Path, files: Mapping[str, Path]) -> None:
    for path, source in files.items():
        with atomic(root / path) as partial:
            shutil.copyfile(source, partial)


def _write_lock(root: Path, steps: list[Step]) -> None:
    def entries(hashes: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        for path, digest in sorted(hashes.items()):
            sizes = [(root / file).stat().st_size for file in files_under(root, path)]
            counted = {"nfiles": len(sizes)} if digest.endswith(FOLDER) else {}
            yield {"path": path, "hash": "md5", "md5": digest, "size": sum(sizes), **counted}

    stages = {}
    for step in steps:
        outs = dict(step.outs)
        if step.name == PREFLIGHT:
            outs |= {path: md5(root / path) for path in (PARAMS, CHOICES)}
        parts = {
            "cmd": COMMAND + step.name,
            "deps": list(entries(step.deps)),
            "params": step.params and {PARAMS: dict(sorted(step.params.items()))},
            "outs": list(entries(outs)),
        }
        stages[step.name] = {key: part for key, part in parts.items() if part}
    with atomic(root / LOCK) as partial:
        YAML().dump({"schema": "2.0", "stages": stages}, partial)


def restore_into(history: History, run: RunRecord, out: Path) -> int:
    """Write a version's files, its lock and its params into a new folder. Count the files."""
    files = _gather(history, run)
    with new_folder(out) as (folder, _):
        write_text(folder / ".gitignore", "*\n")  # it may be inside a git repository
        _place(folder, files)
        write_params(Workspace(folder), run.params)
        _write_lock(folder, run.steps)
        (folder / "dvc.yaml").unlink()  # or DVC would take it for a second pipeline
    return len(files)


def restore(history: History, run: RunRecord, force: bool) -> int:
    """Make a version the workspace's present one. The caller holds the workspace.

    What a person writes, the settings and the choices, stays as it is.
    """
    root, store, files = history.workspace.root, history.store, _gather(history, run)
    outs = {*history.present.files, *run.version.files} - {CHOICES}
    here = {file: md5(root / file) for out in sorted(outs) for file in files_under(root, out)}
    wrong = [file for file, digest in here.items() if files.get(file) != store.local(digest)]
    for file in () if force else wrong:
        cached = store.local(digest := here[file])
        if (cached.exists() and is_intact(cached, digest)) or object_name(digest) in store.pushed:
            continue
        state = "its copy in DVC's cache is altered, and it is" if cached.exists() else None
        raise UserError(
            f"{root / file}: {state or 'changed since the last run, and'} stored nowhere else. "
            "Move it away, or let --force replace it."
        )
    for file in wrong:
        (root / file).unlink()
        for folder in Path(file).parents[:-1]:
            with suppress(OSError):  # it holds more
                (root / folder).rmdir()
    _place(root, {path: source for path, source in files.items() if not (root / path).exists()})
    write_params(history.workspace, run.params)
    _write_lock(root, run.steps)
    return len(files)


def held_here(history: History) -> Iterator[str]:
    """Give the hashes, of every version that was not pruned, that DVC's cache holds in full."""
    store = history.store
    versions = (x.version for name, x in history.versions.items() if name not in history.pruned)
    for path, digest in {file for version in versions for file in version.files.items()}:
        with suppress(MissingError):
            if store.local(digest).exists() and all(
                store.local(part).exists() for part in store.contents(path, digest).values()
            ):
                yield digest
