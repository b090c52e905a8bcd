"""Recognisers in MLflow's registry, as files that serve as a pack."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from facewright.errors import UserError
from facewright.models.cache import cached
from facewright.models.packs import LICENCE_SUFFIX
from facewright.workspace import mlflow_store as store
from facewright.workspace.layout import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

SCHEME = "models:"
LICENCES_TAG = "licences"
_ADDRESS = re.compile(r"models:/([\w.-]+)(?:@([\w-]+)|/([0-9]{1,9}))")


def versions_of(client: "MlflowClient", name: str) -> "list[ModelVersion]":
    """List a registered model's versions, oldest first, with their aliases."""
    models = client.search_registered_models(f"name = '{name}'")
    versions = client.search_model_versions(f"name = '{name}'") if models else []
    for version in versions:
        aliases = models[0].aliases.items()
        version.aliases = [alias for alias, to in aliases if str(to) == str(version.version)]
    return sorted(versions, key=lambda version: int(version.version))


def address_of(version: "ModelVersion") -> str:
    return f"models:/{version.name}/{version.version}"


def find_version(client: "MlflowClient", address: str) -> "ModelVersion":
    """Resolve `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise UserError(
            f"{address}: not a model's address. Write models:/NAME@ALIAS or models:/NAME/VERSION."
        )
    name, alias, number = parts.groups()
    if not (versions := versions_of(client, name)):
        raise UserError(
            f"{address}: the registry has no model named {name}. `facewright run` registers one, "
            f"and {store.TRACKING_VARIABLE} selects another registry."
        )
    for version in versions:
        if alias in version.aliases or str(version.version) == number:
            return version
    known = (" @".join([str(x.version), *x.aliases]) for x in versions)
    raise UserError(
        f"{address}: {name} has no such {'alias' if alias else 'version'}. "
        f"Choose from the versions {', '.join(known)}."
    )


def recogniser_of(client: "MlflowClient", version: "ModelVersion") -> Path:
    """Give a version's ONNX file, which is downloaded once."""
    address, name = address_of(version), f"{version.name}-v{version.version}.onnx"

    def build(folder: Path) -> None:
        from mlflow.artifacts import download_artifacts
        from mlflow.exceptions import MlflowException

        source = client.get_model_version_download_uri(version.name, version.version)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                download_artifacts(source, dst_path=scratch, tracking_uri=client.tracking_uri)
            except (MlflowException, OSError) as error:
                raise UserError(
                    f"{address}: its files cannot be read. Restore MLflow's artifact store, or "
                    "choose another version."
                ) from error
            if len(files := list(Path(scratch).rglob("*.onnx"))) != 1:
                raise UserError(
                    f"{address}: holds {len(files)} ONNX files. Register a single recogniser."
                )
            shutil.move(files[0], folder / name)
        if licences := version.tags.get(LICENCES_TAG):
            (folder / name).with_suffix(LICENCE_SUFFIX).write_text(licences, encoding="utf-8")

    identity = f"{address} {version.run_id} {version.creation_timestamp}"
    return cached("registered", identity, build) / name


def local_pack(name: str | None, workspace: Workspace | None) -> str | None:
    """Turn an address in the registry into a file's path. Any other pack keeps its name."""
    if not name or not name.startswith(SCHEME):
        return name
    client = store.open_existing(workspace, name)
    return str(recogniser_of(client, find_version(client, name)))
