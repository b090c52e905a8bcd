import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from facewright.cli.main import app

COMMANDS = [
    "",
    "demo",
    "init",
    "run",
    "status",
    "ui",
    "export",
    "push",
    "pull",
    "lineage",
    "verify",
    "prune",
    "schedule",
    "worker",
    "stack",
    "doctor",
    "accept",
    "compare",
    "promote",
    "clean",
    "embed",
    "validate",
    "evaluate pairs",
]


def facewright(*arguments, **variables):
    command = [sys.executable, "-m", "facewright", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    text = CliRunner().invoke(app, [*command.split(), "--help"]).output
    assert f"  facewright {command}" in text.partition("Example")[2]
    assert not command or "--json" in text


def test_help_imports_nothing_heavy():
    imports = facewright("--help", PYTHONPROFILEIMPORTTIME="1").stderr.splitlines()
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "typer" in packages
    assert not packages & {"numpy", "pydantic", "torch", "dvc", "mlflow", "prefect", "rich"}


def test_embed_writes_rows_that_agree_and_logs_to_a_configured_mlflow(orl_source, tmp_path):
    from mlflow import MlflowClient

    for person in ("person_01", "person_02"):
        shutil.copytree(orl_source / person, tmp_path / "photos" / person)
    uri, out = f"sqlite:///{tmp_path}/mlflow.db", tmp_path / "out"
    arguments = ("embed", tmp_path / "photos", "--out", out, "--models", "offline", "--json")
    assert json.loads(facewright(*arguments, MLFLOW_TRACKING_URI=uri).stdout)["faces"] == 20

    embeddings = np.load(out / "embeddings.npy")
    labels = pq.read_table(out / "faces.parquet")["label"].to_numpy()
    nearest = (embeddings @ embeddings.T - 2 * np.eye(20)).argmax(axis=1)
    assert (labels[nearest] == labels).all()
    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("facewright").experiment_id])
    assert run.data.metrics["faces"] == 20


def test_evaluate_pairs_reaches_the_offline_packs_accuracy_on_lfw(test_data):
    lists = ("--images", test_data / "lfw/images", "--pairs", test_data / "lfw/pairs.txt")
    result = json.loads(
        facewright("evaluate", "pairs", *lists, "--models=offline", "--json").stdout
    )
    assert result["accuracy"] >= 0.988
    assert result["tar_at_far"]["1e-2"] > result["tar_at_far"]["1e-3"]


def test_init_prints_one_json_object(orl_source, tmp_path):
    result = facewright(
        "init", tmp_path / "ws", "--source", orl_source, "--models=offline", "--json"
    )
    assert json.loads(result.stdout)["workspace"] == str(tmp_path / "ws")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "-C", "{}"], "not a Facewright workspace"),
        (["embed", "{}/none", "--out", "{}/out", "--models=offline"], "no such folder"),
        (["demo", "{}"], "holds something other than the demo"),
    ],
)
def test_a_mistake_gets_one_line_and_no_traceback(tmp_path, arguments, expected):
    (tmp_path / "mine.txt").touch()
    result = facewright(*(argument.format(tmp_path) for argument in arguments))
    assert (result.returncode, result.stdout) == (1, "")
    (message,) = result.stderr.splitlines()
    assert expected in message
