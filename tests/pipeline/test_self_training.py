"""From a damaged recogniser, a student is promoted and cleans the raw set again."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from facewright.cleaning.decisions import Decisions
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.ingest.embeddings import load_embeddings
from facewright.tasks.dataset import read_roles


def call(folder, program, *arguments):
    servers = {"MLFLOW_TRACKING_URI", "PREFECT_API_URL"}
    variables = {name: os.environ[name] for name in os.environ.keys() - servers}
    command = [Path(sys.executable).with_name(program), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def weakened(recogniser, out):
    rng, model = np.random.default_rng(0), onnx.load(recogniser)
    for kernel in (tensor for tensor in model.graph.initializer if len(tensor.dims) == 4):
        values = np.frombuffer(kernel.raw_data, np.float32)
        kernel.raw_data = np.float32(values * rng.normal(1, 0.65, len(values))).tobytes()
    onnx.save(model, out)
    return out


@pytest.mark.slow
def test_a_promoted_student_cleans_the_raw_set_better(orl_source, offline_pack, tmp_path):
    photos, root = tmp_path / "photos", tmp_path / "workspace"
    people = sorted(orl_source.iterdir())
    for number, person in enumerate(people[:36]):
        shutil.copytree(person, photos / person.name)
        outsider = sorted(people[36 + number % 4].iterdir())[number // 4]
        shutil.copy(outsider, photos / person.name / "outsider.png")
    teacher = weakened(offline_pack.recogniser, tmp_path / "weak.onnx")
    settings = ["profile=tiny", "student.steps=40", "student.batch_size=16"]
    settings += ["split.validation_share=0.25", "split.test_share=0.1"]
    call(tmp_path, "facewright", "init", root, "--source", photos, "--models", teacher, *settings)
    (root / "inputs/salt").write_text("5a17" * 16)
    call(root, "dvc", "add", "inputs/salt")

    stages = json.loads(call(root, "facewright", "run", "clean@2", "--json"))["stages"]
    assert stages["teacher@2"] == stages["clean@2"] == "ran"

    verdict = json.loads((root / "metrics/teacher_2.json").read_text())
    assert verdict["promoted"] == 1
    assert 0 < verdict["gain_low"] < verdict["teacher_error"] - verdict["student_error"]
    rounds = [root / "out/rounds" / number for number in "12"]
    assert len({load_embeddings(folder / "teacher")[1] for folder in rounds}) == 2
    first, second = (Decisions.load(folder / "cleaned/faces.parquet") for folder in rounds)
    training = read_roles(root / "out/split.parquet") == Role.TRAIN
    assert np.array_equal(second.rounds, np.where(training, 2, 1))
    assert np.array_equal(second.reasons[~training], first.reasons[~training])

    paths = FaceSet.open(root / "out/faces").column("path").to_pylist()
    good = np.array(["outsider" not in path for path in paths])
    assert (good & second.kept & ~first.kept).any()
    errors = [np.sum(decisions.kept != good) for decisions in (first, second)]
    assert errors[1] < errors[0]

    # A nightly refresh leaves a finished contest alone, and cleans new data with its winner.
    nightly = ("facewright", "run", "clean@2", "teachers=current", "--json")
    assert set(json.loads(call(root, *nightly, "--dry-run"))["stages"].values()) == {"cached"}
    student = load_embeddings(rounds[1] / "teacher")[1]
    (photos / people[0].name / "0.png").unlink()
    shutil.rmtree(rounds[1])  # as a killed run may leave it
    assert json.loads(call(root, *nightly))["stages"]["clean@2"] == "ran"
    embeddings, model = load_embeddings(rounds[1] / "teacher")
    assert (model, len(embeddings)) == (student, len(paths) - 1)
    assert "gain" not in json.loads((root / "metrics/teacher_2.json").read_text())
