import json
import os
import shutil
import subprocess
import sys

import pytest

from facewright.errors import UserError
from facewright.jobs.resumable import UNFINISHED
from facewright.jobs.train import train_source
from facewright.jobs.train_config import TrainSettings
from facewright.models.packs import find_pack


@pytest.fixture(scope="module")
def source(orl_faces, tmp_path_factory):
    """Aligned crops of four people."""
    root, labels = tmp_path_factory.mktemp("crops"), orl_faces.column("label").to_pylist()
    for at, label in enumerate(labels):
        if label in sorted(set(labels))[:4]:
            (root / label).mkdir(exist_ok=True)
            (root / label / f"{at}.jpg").write_bytes(orl_faces.encoded([at])[0])
    return root


def train(source, out, log=None, **changes):
    config = {"steps": 4, "batch_size": 4, "checkpoint_seconds": 0, "precision": "fp32"} | changes
    settings = TrainSettings(train=config, ingest={"aligned": True, "shards": 1})
    return train_source(source, out, "offline", settings=settings, workers=1, log=log)


def interrupt(source, out):
    def log(step, _):
        if step == 3:
            with pytest.raises(UserError, match="another run is training here"):
                train(source, out)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(source, out, log)


def test_an_interrupted_run_goes_on_to_the_same_model_and_leaves_only_that(
    source, tmp_path, monkeypatch
):
    whole, steps = train(source, tmp_path / "whole"), []
    interrupt(source, tmp_path / "cut")
    monkeypatch.delattr("facewright.jobs.resumable.ingest_photos")
    resumed = train(source, tmp_path / "cut", lambda step, _: steps.append(step), validations=0)
    assert steps == [3, 4]
    assert resumed.model.read_bytes() == whole.model.read_bytes()
    assert os.listdir(tmp_path / "cut") == ["model.onnx"]
    assert find_pack(str(whole.model)).recogniser_fingerprint != whole.pack.recogniser_fingerprint
    with pytest.raises(UserError, match="already exists"):
        train(source, tmp_path / "cut")


def test_a_changed_source_starts_again_and_says_so(source, tmp_path, capsys):
    source, steps = shutil.copytree(source, tmp_path / "source"), []
    interrupt(source, tmp_path / "out")
    shutil.rmtree(min(source.iterdir()))
    assert (
        train(source, tmp_path / "out", lambda step, _: steps.append(step)).metrics["people"] == 3
    )
    assert steps == [1, 2, 3, 4]
    assert "Starting from step 0" in capsys.readouterr().err


def test_a_bad_source_or_place_leaves_nothing(source, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="holds no photos"):
        train(tmp_path / "empty", tmp_path / "out")
    assert not (tmp_path / "out" / UNFINISHED).exists()
    with pytest.raises(UserError, match="inside the source"):
        train(source, source / "out")


@pytest.mark.slow
def test_the_command_prints_json_and_logs_every_step(source, tmp_path):
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    command = [sys.executable, "-m", "facewright", "train", source, "--out", tmp_path / "out"]
    command += ["--models", "offline", "--json", "train.steps=3", "ingest.aligned=true"]
    environment = os.environ | {"MLFLOW_TRACKING_URI": uri}
    done = subprocess.run(
        [*command, "train.batch_size=4"], capture_output=True, env=environment, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    result, client = json.loads(done.stdout), MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("facewright").experiment_id])
    assert (result["people"], result["model"]) == (4, str(tmp_path / "out/model.onnx"))
    assert (run.info.status, run.data.params["train.steps"]) == ("FINISHED", "3")
    curve = client.get_metric_history(run.info.run_id, "steps/loss")
    assert [point.step for point in curve] == [1, 2, 3]
    assert curve[-1].value == result["loss"]
