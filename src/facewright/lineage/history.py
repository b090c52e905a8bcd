"""Every run that a workspace knows of: those in `history/`, and those that git remembers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from facewright.lineage.git import Commit, commits, committed
from facewright.lineage.lockfile import (
    LOCK,
    locked_steps,
    parse_yaml,
    present_params,
    present_steps,
)
from facewright.lineage.records import (
    HISTORY,
    DamagedRecordError,
    Pruning,
    RunRecord,
    parse_record,
)
from facewright.lineage.steps import PARAMS, Step, Summary, Version
from facewright.lineage.store import MissingError, Store
from facewright.workspace.layout import Workspace


def _events(root: Path, log: list[Commit]) -> Iterator[RunRecord | Pruning]:
    """Read the folder, and what it has held on any branch: a checkout must not hide a run."""
    here = {f"{HISTORY}/{file.name}": file for file in (root / HISTORY).glob("*.json")}
    for file in here.values():
        yield parse_record(file.read_bytes(), str(file))
    written = [(commit.id, path) for commit in log for path in commit.written if path != LOCK]
    elsewhere = [(at, path) for at, path in written if path.endswith(".json") and path not in here]
    seen = set(here)
    for (commit, path), text in zip(elsewhere, committed(root, elsewhere), strict=True):
        if path not in seen:
            with suppress(DamagedRecordError):  # an older copy may be whole
                yield parse_record(text, f"{commit}:{path}")
                seen.add(path)


def committed_locks(root: Path, revisions: list[str]) -> Iterator[tuple[Version, dict[str, Any]]]:
    """Give the entries of each revision's lock, with its params."""
    texts = committed(root, [(at, name) for at in revisions for name in (LOCK, PARAMS)])
    for at, lock, settings in zip(revisions, texts[::2], texts[1::2], strict=True):
        params = parse_yaml(settings, f"{at}:{PARAMS}")
        yield locked_steps(lock, params, f"{at}:{LOCK}"), params


def unrecorded(store: Store, lock: Version, **known: Any) -> RunRecord:
    """Stand in for the record of a run that left only its `dvc.lock`."""

    def summarised(step: Step) -> Step:
        with suppress(MissingError):
            if step.metrics:
                found = Summary.of(store.file(step.metrics, step.outs[step.metrics]).read_bytes())
                return step.model_copy(update={"found": found})
        return step

    steps = list(map(summarised, lock.coherent().steps.values()))
    return RunRecord(name=LOCK, outcome="not recorded", steps=steps, **known)


@dataclass(frozen=True, eq=False)
class History:
    workspace: Workspace
    store: Store
    runs: list[RunRecord]
    """Oldest first."""
    prunings: list[Pruning]
    commit_of: dict[str, str]
    """The first commit that holds each run. One that is absent was never committed."""
    present: Version
    """All that `dvc.lock` names now."""

    @classmethod
    def read(cls, workspace: Workspace) -> Self:
        root, store = workspace.root, Store(workspace)
        log = list(commits(root, "--all", "--full-history", "--", LOCK, HISTORY))
        events = list(_events(root, log))
        runs = [event for event in events if isinstance(event, RunRecord)]
        commit_of = {Path(path).stem: commit.id for commit in log for path in commit.written}
        known = {file for run in runs for file in run.version.files.items()}

        def add_if_new(lock: Version, **about: Any) -> None:
            if not known.issuperset(lock.coherent().files.items()):
                runs.append(unrecorded(store, lock, **about))
                known.update(runs[-1].version.files.items())

        bare = [commit for commit in reversed(log) if commit.written == [LOCK]]
        locks = committed_locks(root, [commit.id for commit in bare])
        for commit, (lock, params) in zip(bare, locks, strict=True):
            add_if_new(lock, id=commit.id, by=commit.author, at=commit.at, params=params)
            commit_of[commit.id] = commit.id
        params = present_params(root)
        if (present := present_steps(root, params)).steps:
            at = datetime.fromtimestamp((root / LOCK).stat().st_mtime, UTC)
            add_if_new(present, id="present", by="not recorded", at=at, params=params)
        prunings = [event for event in events if isinstance(event, Pruning)]
        runs.sort(key=lambda run: run.at)
        return cls(workspace, store, runs, prunings, commit_of, present)

    @cached_property
    def versions(self) -> dict[str, RunRecord]:
        """The first run of each version."""
        first: dict[str, RunRecord] = {}
        for run in self.runs:
            if run.steps:
                first.setdefault(run.version.id, run)
        return first

    @cached_property
    def makers(self) -> dict[str, tuple[RunRecord, Step]]:
        """The run that first made each step, by its key."""
        made = ((run, step) for run in reversed(self.runs) for step in run.steps if step.made)
        return {step.key: (run, step) for run, step in made}

    @cached_property
    def pruned(self) -> dict[str, Pruning]:
        """The versions that were freed, and that no run has come to again."""
        last = {run.version.id: run.at for run in self.runs}
        events = ((version, event) for event in self.prunings for version in event.versions)
        return {version: x for version, x in events if x.at > last.get(version, x.at)}

    @cached_property
    def addresses(self) -> dict[str, str]:
        """The address of each registered model, by its hash."""
        return {run.version.steps["train"].hash: run.model for run in self.runs if run.model}

    def home_of(self, digest: str) -> tuple[RunRecord, Step] | None:
        """Find the run that registered the out with this hash, or else the first to hold it.

        A run that was pruned counts only if no other holds it.
        """
        found = [(run, step) for run in self.runs for step in run.steps if step.hash == digest]
        found = [(run, step) for run, step in found if run.version.id not in self.pruned] or found
        registering = [(run, step) for run, step in found if run.model and step.name == "train"]
        return next(iter(registering or found), None)

    def home_of_weights(self, sha256: str) -> tuple[RunRecord, Step] | None:
        """Find where a recogniser's file was trained, if in this workspace."""
        trained = (x for _, x in self.makers.values() if x.product and x.sha256 == sha256)
        return next((self.home_of(step.hash) for step in trained), None)

    def borrowed(self, version: Version) -> dict[str, tuple[RunRecord, Step]]:
        """Find the stages that use a model from an earlier version, as pack or as teacher."""
        weights = {}
        for step in version.steps.values():
            if step.name == "ingest":
                weights[step.name] = step.params["pins.recogniser"].removeprefix("sha256-")
            elif (made := self.makers.get(step.key)) and made[1].found.verdict == "current":
                weights[step.name] = made[1].sha256
        return {name: home for name, x in weights.items() if (home := self.home_of_weights(x))}

    @cached_property
    def handed_out(self) -> list[tuple[RunRecord, Step]]:
        """Each registered model and each release, with the run that it belongs to."""
        releases = (x.hash for run in self.runs for x in run.steps if x.product == "release")
        return list(filter(None, map(self.home_of, dict.fromkeys([*self.addresses, *releases]))))
