"""The alias `champion`: moving it, and the record of every move."""

from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from facewright.errors import UserError
from facewright.lineage.entrants import as_address
from facewright.lineage.registry import CANDIDATE, identify
from facewright.workspace.layout import Workspace
from facewright.workspace.registered import address_of, find_version, versions_of
from facewright.workspace.signoffs import Promotion, Registered, load_signoffs, require_reason, sign

CHAMPION = "champion"
_DECISION_TAG = "decision"
_SETTLED_TAG = "only_by_hand"
"""Tells the gate of any workspace on this registry to leave the version alone."""


@dataclass(frozen=True)
class Standings:
    """A registered model's versions, and what the workspace has recorded about them."""

    client: MlflowClient
    workspace: Workspace
    name: str

    def aliased(self, alias: str) -> ModelVersion | None:
        return next((x for x in versions_of(self.client, self.name) if alias in x.aliases), None)

    def history(self) -> list[Promotion]:
        entries = load_signoffs(self.workspace, Promotion)
        return [x for x in entries if x.model.address.startswith(f"models:/{self.name}/")]

    def moves(self) -> list[Promotion]:
        return [entry for entry in self.history() if entry.action != "refused"]

    def is_settled(self, version: ModelVersion) -> bool:
        """Tell whether a version has been champion, or a person has chosen another over it."""
        named = (x for move in self.moves() for x in (move.model, move.champion, move.passed_over))
        digest = identify(self.client, version).sha256
        return _SETTLED_TAG in version.tags or digest in {x.sha256 for x in named if x}

    def restore(self, version: ModelVersion) -> bool:
        """Give the alias back to the recorded champion, in a registry that never knew it as one."""
        moves = self.moves()
        if not moves or _SETTLED_TAG in version.tags or self.aliased(CHAMPION):
            return False
        if moves[-1].model.sha256 != identify(self.client, version).sha256:
            return False
        self.client.set_registered_model_alias(self.name, CHAMPION, version.version)
        self._tag(address_of(version), _SETTLED_TAG, "true")
        return True

    def _tag(self, address: str, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, address.rpartition("/")[2], key, value)

    def enact(self, entry: Promotion) -> None:
        """Move the alias unless the entry is a refusal, and record it."""
        if entry.action != "refused":
            number = entry.model.address.rpartition("/")[2]
            self.client.set_registered_model_alias(self.name, CHAMPION, number)
        sign(self.workspace, entry)
        said = f"{entry.action} by {entry.by} at {entry.at.isoformat()}: {entry.reason}"
        self._tag(entry.model.address, _DECISION_TAG, said[:5000])
        settled = () if entry.action == "refused" else (entry.model, entry.champion)
        for model in filter(None, [*settled, entry.passed_over]):
            self._tag(model.address, _SETTLED_TAG, "true")

    def _predecessor(self, champion: Registered | None) -> ModelVersion:
        """Find whom the champion replaced, so that each rollback goes one further back."""
        standing: list[Promotion] = []
        for move in self.moves():
            standing = standing[:-1] if move.action == "rolled back" else [*standing, move]
        ascents = [x.champion for x in standing if champion and x.model.sha256 == champion.sha256]
        if not ascents or not (former := ascents[-1]):
            raise UserError(
                f"models:/{self.name}: no earlier champion is on record. "
                "Name a version: facewright promote VERSION --reason TEXT"
            )
        for version in versions_of(self.client, self.name):
            if identify(self.client, version).sha256 == former.sha256:
                return version
        raise UserError(
            f"{former.address}: the earlier champion is not in this registry. "
            "Name a version: facewright promote VERSION --reason TEXT"
        )

    def by_hand(self, model: str | None, reason: str) -> Promotion:
        """Make the named model champion, whatever the gate said. None rolls back."""
        reason = require_reason(reason)
        champion, candidate = (
            identify(self.client, version) if (version := self.aliased(alias)) else None
            for alias in (CHAMPION, CANDIDATE)
        )
        if model is None:
            chosen = self._predecessor(champion)
        elif address := as_address(self.client, self.name, model):
            chosen = find_version(self.client, address)
        else:
            raise UserError(f"{model}: no such version or alias. Give one such as 3 or candidate.")
        if chosen.name != self.name:
            raise UserError(f"{model}: not a version of {self.name}. See storage.registered_model.")
        if (new := identify(self.client, chosen)) == champion:
            raise UserError(f"{new.address} is the champion already. Name another version.")
        self.history()  # a damaged record stops this before the alias moves
        entry = Promotion(
            action="approved" if model else "rolled back",
            model=new,
            champion=champion,
            passed_over=None if candidate == new else candidate,
            reason=reason,
        )
        self.enact(entry)
        return entry
