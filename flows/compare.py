"""`facewright compare`: find the models, and put them on the same test data where possible."""

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from facewright.errors import UserError
from facewright.lineage.entrants import saved_entrant, tracked_entrant
from facewright.reports.comparison import Entrant, sections
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import open_existing
from facewright.workspace.registered import find_version, recogniser_of, versions_of

if TYPE_CHECKING:
    from mlflow import MlflowClient

MOST_MODELS = 8
_PACK = "pack"
_MODEL_FILES = (".onnx", ".pt")


class _Finder:
    """Loads MLflow and the pipeline only for names that need them."""

    def __init__(self, workspace: Workspace | None) -> None:
        self.workspace = workspace

    @cached_property
    def client(self) -> "MlflowClient":
        return open_existing(self.workspace, "compare")

    @cached_property
    def model(self) -> str:
        return registered_name(self.workspace)

    def evaluated(self, name: str) -> Workspace:
        """Give the workspace, for something that needs its test data."""
        if not self.workspace:
            raise UserError(f"{name}: needs a workspace's test data. Name one with -C DIR.")
        return self.workspace

    def complete(self, names: list[str]) -> list[str]:
        """Set one model, or the candidate, against the champion, or else against the pack."""
        if len(names) > 1:
            return names
        if not self.workspace:
            raise UserError("Name two models to compare, or give a workspace with -C DIR.")
        name = names[0] if names else "candidate"
        versions = versions_of(self.client, self.model)
        champions = [f"models:/{x.name}/{x.version}" for x in versions if "champion" in x.aliases]
        is_another = champions and self.find(name).address not in champions
        return ["champion" if is_another else _PACK, name]

    def find(self, name: str) -> Entrant:
        path = Path(name).expanduser()
        if name == _PACK:
            from facewright.flows.contenders import present_pack

            return present_pack(self.evaluated(name))
        if path.suffix.lower() in _MODEL_FILES and path.is_file():
            return Entrant(path.stem, str(path), {})
        if name not in ("champion", "candidate") and name and path.exists():
            return saved_entrant(path)
        if not name.startswith("models:") and ("/" in name or path.suffix in _MODEL_FILES):
            raise UserError(f"{name}: no such file or folder. Check the path.")
        return tracked_entrant(self.client, self.model, name)

    def rescore(self, entrant: Entrant) -> Entrant:
        """Score a model on the present test sets for which it has no result."""
        from facewright.flows.contenders import FROM_ELSEWHERE, advantages, present_pack, rescored
        from facewright.workspace.lock import locked

        workspace = self.evaluated(entrant.name)
        with locked(workspace):
            has = {result.data for result in entrant.results.values()}
            present = present_pack(workspace).results
            if not (names := [name for name, result in present.items() if result.data not in has]):
                return entrant
            if entrant.address:
                version = find_version(self.client, entrant.address)
                file = recogniser_of(self.client, version)
                flags = advantages(self.client, version, entrant, workspace)
            else:
                file, flags = Path(entrant.origin), [FROM_ELSEWHERE]
            entrant = rescored(entrant, file, workspace, names)
        entrant.notes += [f"was scored now on the present data of {', '.join(names)}", *flags]
        return entrant


def registered_name(workspace: Workspace | None) -> str:
    """Give the name under which the workspace last registered its model."""
    from facewright.workspace.pinned import load_yaml
    from facewright.workspace.settings import StorageConfig

    storage = load_yaml(workspace.params).get("storage", {}) if workspace else {}
    return StorageConfig(**storage).registered_model


def _tell_apart(entrants: list[Entrant]) -> None:
    counts = Counter(entrant.name for entrant in entrants)
    for number, entrant in enumerate(entrants, start=1):
        entrant.name += f" #{number}" * (counts[entrant.name] > 1)


def gather(workspace: Workspace | None, names: list[str], rescore: bool) -> list[Entrant]:
    """Find each model. The first is the reference."""
    if len(names) > MOST_MODELS:
        raise UserError(f"{len(names)} models were named. Compare at most {MOST_MODELS} at once.")
    finder = _Finder(workspace)
    entrants = [finder.find(name) for name in finder.complete(names)]
    _tell_apart(entrants)
    found = sections(entrants)
    if rescore and not (found and all(len(x.paired) == len(entrants) - 1 for x in found)):
        for at, entrant in enumerate(entrants):
            try:
                if entrant.address or Path(entrant.origin).suffix.lower() in _MODEL_FILES:
                    entrants[at] = finder.rescore(entrant)
            except UserError as error:
                if not entrant.results:
                    raise
                entrant.notes.append(f"could not be scored on the present test data. {error}")
    for entrant in entrants:
        if not entrant.results:
            raise UserError(
                f"{entrant.name} ({entrant.origin}): has no evaluation results. Choose a run that "
                "reached `evaluate`, or a model to score on a workspace's test data."
            )
    return entrants
