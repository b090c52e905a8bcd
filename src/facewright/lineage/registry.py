"""Puts the trained recogniser in MLflow's model registry."""

import io
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from facewright.arrays import IntArray
from facewright.files import sha256
from facewright.lineage.entrants import MODEL_TAG
from facewright.lineage.results import download
from facewright.lineage.tracking import Experiment, Run
from facewright.workspace.graph import open_repo, recorded_states
from facewright.workspace.layout import Workspace
from facewright.workspace.pinned import load_yaml
from facewright.workspace.registered import LICENCES_TAG, address_of, recogniser_of
from facewright.workspace.settings import Settings
from facewright.workspace.signoffs import Registered

CANDIDATE = "candidate"
_HASH_TAG, _SHA_TAG, _SALT_TAG = "dvc_hash", "sha256", "salt"
_OUT = "out/model"
_PEOPLE = "training_people.npy"


def _salt_hash(salt: Path) -> str:
    return sha256(salt)[:16]


def register_model(
    runs: Experiment,
    parent: Run,
    workspace: Workspace,
    settings: Settings,
    training_people: Callable[[], IntArray],
) -> str:
    """Point the alias at the workspace's model, adding a version only if it has none yet."""
    client, name = runs.client, settings.storage.registered_model
    with open_repo(workspace) as repo:
        state = recorded_states(repo)["train"]
    digest, model = state.outs[_OUT], workspace.root / _OUT / "model.onnx"
    known = client.search_model_versions(f"name = '{name}' and tags.{_HASH_TAG} = '{digest}'")
    if known:
        version = known[0]
    else:
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        maker = Run(client, runs.maker_of(state) or parent.id)
        _upload(maker, model)
        np.save(people := io.BytesIO(), training_people())
        maker.log_file(_PEOPLE, people.getvalue())
        terms = load_yaml(workspace.params)["pins"]["report"]["licences"][-1]
        tags = {_HASH_TAG: digest, _SHA_TAG: sha256(model), _SALT_TAG: _salt_hash(workspace.salt)}
        tags[LICENCES_TAG] = f"trained with Facewright, with the help of {terms}"
        source = f"{client.get_run(maker.id).info.artifact_uri}/model"
        version = client.create_model_version(name, source, maker.id, tags)
    client.set_registered_model_alias(name, CANDIDATE, version.version)
    parent.set_tags({MODEL_TAG: address_of(version)})
    return address_of(version)


def _upload(run: Run, model: Path) -> None:
    import mlflow.onnx
    import onnx

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        mlflow.onnx.save_model(
            onnx.load(model),
            str(folder),
            pip_requirements=["onnx", "onnxruntime"],
            save_as_external_data=False,
        )
        shutil.copyfile(model, folder / "model.onnx")  # byte for byte, so that its hash holds
        run.log_folder("model", folder)


def identify(client: MlflowClient, version: ModelVersion) -> Registered:
    digest = version.tags.get(_SHA_TAG) or sha256(recogniser_of(client, version))
    return Registered(
        address=address_of(version), sha256=digest, dvc_hash=version.tags.get(_HASH_TAG)
    )


def people_trained_on(
    client: MlflowClient, version: ModelVersion, workspace: Workspace
) -> IntArray | None:
    """Give the opaque ids of a version's training people, if they are this workspace's ids."""
    if version.tags.get(_SALT_TAG) != _salt_hash(workspace.salt):
        return None
    with tempfile.TemporaryDirectory() as scratch:
        people: IntArray = np.load(download(client, str(version.run_id), _PEOPLE, scratch))
    return people


def recorded_versions(client: MlflowClient, digest: str) -> list[ModelVersion]:
    """Find the versions, under any name, of the model that has this hash in DVC."""
    return list(client.search_model_versions(f"tags.{_HASH_TAG} = '{digest}'"))


def versions_of_workspace(client: MlflowClient, salt: Path) -> list[tuple[str, ModelVersion]]:
    """Find the versions that any copy with this salt registered, each with its hash in DVC."""
    found = client.search_model_versions(f"tags.{_SALT_TAG} = '{_salt_hash(salt)}'")
    return [(version.tags.get(_HASH_TAG, ""), version) for version in found]


def knows_run(client: MlflowClient, run: str) -> bool:
    try:
        client.get_run(run)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return False
    return True
