"""A flow on a two-node Ray cluster whose nodes see neither the workspace nor each other's files."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from facewright.cluster.stores import open_store
from facewright.cluster.transfer import files_in
from facewright.files import sha256

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
HEAD = "127.0.0.2:6379"
JOINING = ["env", "-u", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", BIN / "ray"]
SMALL = ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=80000000", "--block"]
# The node's own folder is mounted over the one that holds the workspace and every node's folder.
PRIVATE = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$0/.." && exec "$@"']


@pytest.fixture
def ray_cluster(bucket, started, wait_until, tmp_path, monkeypatch):
    # Otherwise Ray finds its own address by way of a public one. A node that joins refuses this
    # setting, so its look-up is left to fail for want of a route.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "dummy")
    homes = {"HOME": str(tmp_path), "FACEWRIGHT_CACHE": str(tmp_path / "cache")}
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as sockets:
        head = ["--head", "--include-dashboard=false", f"--temp-dir={sockets}"]
        roles = {
            "head": [BIN / "ray", "start", *head, "--node-ip-address=127.0.0.2"],
            "other": [*JOINING, "start", f"--address={HEAD}", "--node-ip-address=127.0.0.3"],
        }
        for name, role in roles.items():
            (folder := tmp_path / name).mkdir()
            # Without this file the head asks the clouds' metadata services where it is.
            (folder / "ray_bootstrap_config.yaml").write_text("{}")
            command = [*PRIVATE, folder, *role, *SMALL]
            with (log := folder / "log").open("w") as file:
                subprocess.Popen(command, env=os.environ | homes, stdout=file, stderr=file, cwd="/")
            wait_until(lambda log=log: re.search("--block|Error", log.read_text()))
            assert "Ray runtime started" in log.read_text()
        yield [tmp_path / "head", tmp_path / "other"]
        for process in started():
            process.kill()


def test_a_flow_trains_a_student_and_a_model_on_ray_and_survives_being_killed(
    ray_cluster, orl_source, bucket, started, wait_until, tmp_path
):
    from mlflow import MlflowClient

    root, remote = tmp_path / "workspace", open_store(f"s3://{bucket}/training")
    for person in sorted(orl_source.iterdir())[:16]:
        few = shutil.ignore_patterns("[5-9].png")
        shutil.copytree(person, root / "photos" / f"Somebody Private {person.name}", ignore=few)
    settings = ["profile=tiny", "compute=ray", "compute.nodes=2", f"compute.address={HEAD}"]
    settings += [f"storage.remote=s3://{bucket}", "train.steps=10", "train.checkpoint_seconds=0"]
    settings += ["compute.workers=1", "train.validations=1"]
    init = [BIN / "facewright", "init", root, "--source", root / "photos", "--models", "offline"]
    subprocess.run([*init, *settings], check=True)
    run = [BIN / "facewright", "run", "train", "-C", root, "--json"]

    def checkpointed():
        return any(re.search("jobs/train/.*/checkpoint.json", name) for name in remote.names())

    with subprocess.Popen(run) as flow:
        wait_until(lambda: checkpointed() or flow.poll() is not None, seconds=900)
        ranks = started(WORLD_SIZE="2")
        seen = [Path(f"/proc/{rank.pid}/root{root}").exists() for rank in ranks]
        flow.kill()
    stored = [remote.read(name) or b"" for name in remote.names()]
    assert seen == [False, False]
    assert not any(b"Somebody" in data or bytes(tmp_path) in data for data in stored)
    wait_until(lambda: not any("facewright.cluster" in words(p) for p in started()), seconds=15)

    done = subprocess.run(run, stdout=subprocess.PIPE, check=True)
    assert [s for s, state in json.loads(done.stdout)["stages"].items() if state == "ran"] == [
        "train"
    ]
    student, model = (
        json.loads((root / f"metrics/{stage}.json").read_text()) for stage in ("teacher_2", "train")
    )
    assert (student["student/ranks"], model["ranks"], model["steps"]) == (2, 2, 10)
    client = MlflowClient(f"sqlite:///{root}/.facewright/mlflow/mlflow.db")
    query = "tags.`facewright.stage` = 'train' and attributes.status = 'FINISHED'"
    (last,) = client.search_runs([client.get_experiment_by_name("facewright").experiment_id], query)
    steps = [point.step for point in client.get_metric_history(last.info.run_id, "steps/loss")]
    assert (min(steps) > 1, max(steps)) == (True, 10)

    shards = sorted({f"shards/{sha256(file)}" for file in root.glob("out/faces/shards/*")})
    assert [name.partition("/")[2] for name in remote.names()] == shards
    for node in ray_cluster:
        (cache,) = node.glob("cache/training/*")
        assert files_in(cache) == ["lock", *shards]


def words(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""
