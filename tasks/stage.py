"""What a stage is given: the deps, params and outs that `dvc.yaml` declares for it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter

from facewright.cluster.config import Site
from facewright.errors import UserError
from facewright.workspace.findings import Findings
from facewright.workspace.inputs import find_file, source_locations
from facewright.workspace.key import load_key
from facewright.workspace.named_sets import set_place
from facewright.workspace.pinned import judge_pins, judging_packs, workspace_pack
from facewright.workspace.teachers import stored_file

if TYPE_CHECKING:
    from facewright.lineage.tracking import Run
    from facewright.models.packs import Pack
    from facewright.testsets.pins import SetPlace
    from facewright.workspace.graph import StageState
    from facewright.workspace.layout import Workspace
    from facewright.workspace.settings import Settings

Value = TypeVar("Value")


@dataclass(frozen=True)
class StageRun:
    """A stage reaches nothing undeclared through this, so DVC knows all that shapes its result."""

    state: "StageState"
    tracker: "Run"
    checkpoints: Path
    """A folder that outlives a crash, for this stage with exactly these inputs."""
    _workspace: "Workspace"
    _settings: "Settings"

    def _path(self, declared: Iterable[str], name: str) -> Path:
        (path,) = (path for path in declared if PurePosixPath(path).stem == name)
        return self._workspace.root / path

    def dep(self, name: str) -> Path:
        """Find a dep by the last part of its path, less any suffix."""
        return self._path(self.state.deps, name)

    def out(self, name: str) -> Path:
        """Find an out likewise. It does not exist yet."""
        return self._path(self.state.outs.keys() - {self._metrics_file}, name)

    @property
    def _metrics_file(self) -> str:
        return f"metrics/{self.state.name.replace('@', '_')}.json"

    def param(self, name: str, kind: type[Value]) -> Value:
        return TypeAdapter(kind).validate_python(self.state.params[name])

    @property
    def round(self) -> int:
        return int(self.state.name.partition("@")[2])

    @property
    def workers(self) -> int | None:
        return self._settings.compute.workers

    @property
    def site(self) -> Site:
        """Where this stage trains. The salt gives the workspace a name that moves with it."""
        owner = hashlib.sha256(b"training" + self._workspace.salt.read_bytes()).hexdigest()[:16]
        compute, remote = self._settings.compute, self._settings.storage.remote
        key = self.state.fingerprint()
        return Site(compute, remote, owner, self.state.name, key, self.checkpoints)

    @property
    def sources(self) -> Mapping[str, str | Path]:
        """The sources' places, which are no params: the listing says what is in them."""
        return source_locations(self._workspace, self._settings)

    def test_set(self, name: str) -> "SetPlace":
        """Find a named test set. Its place is no param either: a pin says what is in it."""
        return set_place(self._workspace, self._settings, name)

    @property
    def cache(self) -> Path:
        """A folder on this machine for work that later runs can reuse."""
        return self._workspace.state / "cache"

    def resolve(self, path: str) -> Path:
        """Find a file that the settings name."""
        return find_file(self._workspace, path)

    def pack(self) -> "Pack":
        """Find the pack, which must hold the models that were pinned."""
        pack = workspace_pack(self._workspace, self._settings)
        found = {"detector": pack.detector_fingerprint, "recogniser": pack.recogniser_fingerprint}
        for part, digest in found.items():
            if self.state.params.get(f"pins.{part}") not in (None, f"sha256-{digest}"):
                raise UserError(f"The pack's {part} changed during the run. Run again.")
        return pack

    def judging_packs(self) -> "dict[str, Pack]":
        """Find the audit's further recognisers, which must be those that were pinned."""
        packs = judging_packs(self._workspace, self._settings)
        if judge_pins(packs) != self.state.params["pins.judges"]:
            raise UserError("One of audit.recognisers changed during the run. Run again.")
        return packs

    def teacher(self, digest: str) -> Path:
        """Find an earlier run's teacher by the hash that was pinned."""
        return stored_file(self._workspace, digest)

    def key(self, fingerprint: str) -> bytes:
        return load_key(self._workspace, fingerprint)

    def log_step(self, step: int, values: dict[str, float]) -> None:
        self.tracker.log_step(step, values)

    def record(self, metrics: Mapping[str, float], /, **details: Any) -> None:
        """Write the stage's metrics file. The runner sends it, and its plots, to MLflow."""
        Findings(dict(metrics), details).save(self._workspace.root / self._metrics_file)
