import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from facewright.cli.main import app
from facewright.files import sha256
from facewright.jobs.config import CleanSettings
from facewright.workspace.one_shot_settings import one_shot_settings

VECTORS = "--embeddings E.npy --labels L.txt"


@pytest.fixture(autouse=True)
def _files(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    np.save("E.npy", planted[0])
    (tmp_path / "L.txt").write_text("\n".join(planted[1]))


def invoke(arguments):
    return CliRunner().invoke(app, f"clean --out out {arguments}".split())


def test_it_prints_one_object_and_loads_no_heavy_library():
    command = [sys.executable, "-m", "facewright", *f"clean --out out {VECTORS} --json".split()]
    variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert json.loads(done.stdout)["kept_as"] == {"kept": 197, "moved": 1}
    packages = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in packages
    assert not packages & {"torch", "dvc", "mlflow", "prefect", "hydra", "great_expectations"}


def test_settings_apply_and_aggregates_go_to_a_configured_mlflow(monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := "sqlite:///:memory:")
    Path("c.csv").write_text("choice,path,label\ndrop,50,Person no 5")
    Path("a.csv").write_text("name,gender\nPerson no 0,F")
    options = "clean.move=false clean.min_samples=4 --overrides c.csv --attributes a.csv --json"
    result = json.loads(invoke(f"{VECTORS} {options}").stdout)
    assert result["dropped"] == {"dropped_by_person": 1, "duplicate": 1, "outlier": 2}
    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("facewright").experiment_id])
    assert (run.data.metrics["dropped/outlier"], run.data.params["clean.min_samples"]) == (2, "4")
    assert run.data.params["pins.choices"] == f"sha256-{sha256(Path('c.csv'))}"
    assert (run.data.metrics["choices/drop"], run.data.metrics["retention/gender/female"]) == (
        1,
        0.9,
    )
    assert "Person" not in str(run.to_dictionary())


def test_the_defaults_are_those_of_a_workspace():
    composed = one_shot_settings(None, [])
    assert all(getattr(composed, name) == value for name, value in CleanSettings())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either SOURCE"),
        ("--embeddings E.npy", "either SOURCE"),
        (f"photos {VECTORS}", "either SOURCE"),
        (f"{VECTORS} --format folder", "need photos"),
        (f"{VECTORS} ingest.choose=central", "ingest.choose has no effect"),
        ("photos attributes.probe=false", "no effect outside a workspace"),
        ("photos rounds=2", "rounds has no effect"),
        ("photos clean.merg=false", "Did you mean clean.merge?"),
    ],
)
def test_arguments_that_would_be_ignored_are_refused(arguments, message):
    result = invoke(arguments)
    assert result.exit_code
    assert message in f"{result.output} {result.exception}"
