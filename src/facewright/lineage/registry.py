"""Puts the trained recogniser in MLflow's model registry."""

import tempfile
from pathlib import Path

from mlflow.exceptions import MlflowException

from facewright.lineage.tracking import Experiment, Run
from facewright.workspace.graph import open_repo, recorded_states
from facewright.workspace.layout import Workspace
from facewright.workspace.settings import Settings

_HASH_TAG = "dvc_hash"
_OUT = "out/model"
ALIAS = "candidate"


def register_model(runs: Experiment, parent: Run, workspace: Workspace, settings: Settings) -> str:
    """Point the alias at the workspace's model, adding a version only if it has none yet."""
    client, name = runs.client, settings.storage.registered_model
    with open_repo(workspace) as repo:
        state = recorded_states(repo)["train"]
    digest = state.outs[_OUT]
    known = client.search_model_versions(f"name = '{name}' and tags.{_HASH_TAG} = '{digest}'")
    if known:
        version = known[0].version
    else:
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        maker = runs.maker_of(state) or parent.id
        _upload(Run(client, maker), workspace.root / _OUT / "model.onnx")
        source = f"{client.get_run(maker).info.artifact_uri}/model"
        version = client.create_model_version(name, source, maker, {_HASH_TAG: digest}).version
    client.set_registered_model_alias(name, ALIAS, version)
    address = f"models:/{name}/{version}"
    client.set_tag(parent.id, "facewright.model", address)
    return address


def _upload(run: Run, model: Path) -> None:
    import mlflow.onnx
    import onnx

    with tempfile.TemporaryDirectory() as scratch:
        folder = str(Path(scratch, "model"))
        mlflow.onnx.save_model(
            onnx.load(model),
            folder,
            pip_requirements=["onnx", "onnxruntime"],
            save_as_external_data=False,
        )
        run.log_folder("model", Path(folder))
