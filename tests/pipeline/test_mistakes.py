import json
import shutil
import socket

import pytest


def refusal(project, *arguments, **variables):
    """Run, expecting one message and no change to anything."""
    before = project.files()
    result = project.call("run", *arguments, **variables)
    assert result.returncode == 1
    assert project.files() == before
    (message,) = result.stderr.strip().splitlines()
    return message


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("deid.stepz=3", "there is no setting deid.stepz. Did you mean deid.steps?"),
        ("source.path=nowhere", "nowhere: no such folder"),
        ("models.pack=missing.onnx", "missing.onnx: no such model"),
        ("trian", "There is no stage 'trian'"),
    ],
)
def test_a_mistyped_argument_touches_nothing(project, argument, expected):
    assert expected in refusal(project, argument)


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "PREFECT_API_URL"])
def test_a_server_that_is_down_touches_nothing(project, variable):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        message = refusal(project, "rounds=1", **{variable: address})
    assert message.startswith(f"Error: {variable}: ")
    assert "secret" not in message


def test_an_emptied_source_touches_nothing(project):
    shutil.rmtree(project.root / "photos")
    (project.root / "photos").mkdir()
    assert "photos: holds no photos" in refusal(project)


def test_a_missing_source_matters_only_if_ingest_has_to_run(project):
    shutil.rmtree(project.root / "photos")
    assert "no such folder, and ingest has to run" in refusal(project, "ingest.shards=4")
    result = project.call("run", "--dry-run", "--json")
    assert set(json.loads(result.stdout)["stages"].values()) == {"cached"}
    assert "photos: no such folder" in result.stderr


def test_another_key_stops_a_run_that_would_release(project):
    message = refusal(project, "deid.steps=3", FACEWRIGHT_RELEASE_KEY="x" * 64)
    assert "but the workspace uses key-" in message
    assert "x" * 64 not in message


def test_a_failed_gate_stops_the_flow_before_training_and_is_not_retried(project):
    result = project.call("run", "train", "quality.clean.training_people.min=1000", "train.steps=3")
    assert result.returncode == 1
    assert "training_people is" in result.stderr
    assert "still an earlier run's: out/model\n" in result.stderr
    assert "Traceback" not in result.stderr
    failed = project.runs("attributes.status = 'FAILED'")
    (parent,) = (run for run in failed if "facewright.launcher" in run.data.tags)
    assert len(failed) == 2
    assert "train" not in project.children(parent.info.run_id)
    assert "report.html" in [f.path for f in project.mlflow().list_artifacts(parent.info.run_id)]
