"""Two torchrun agents, each with a cache of its own, that lose a rank or their launcher."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from facewright.cluster.launch import launch
from facewright.cluster.stores import open_store
from facewright.cluster.transfer import files_in
from facewright.errors import StageCrashedError, UserError
from facewright.files import sha256
from facewright.models.cache import cache_root

pytestmark = pytest.mark.slow

INFRA = Path(__file__).parents[3] / "infra"
LEAVES_QUIETLY = "import os, signal; signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))"


def test_a_killed_rank_is_restarted_from_the_checkpoint_in_s3(
    work, site, bucket, started, tmp_path, orl_faces
):
    steps, restarts, remote = [], [], open_store(f"s3://{bucket}/team/training/owner")

    def log(step, values):
        steps.append(step)
        if step >= 3 and not restarts:
            restarts.append("killed")
            started(RANK="1")[0].kill()
        restarts.extend(started(TORCHELASTIC_RESTART_COUNT="1"))

    remote.write("jobs/teacher-2/older-key/checkpoints/piece", b"centres")
    command = ("env", f"FACEWRIGHT_CACHE={tmp_path}/{{host}}")
    nodes = site(f"s3://{bucket}/team", launcher="command", hosts=("a", "b"), command=command)
    metrics = launch(work(steps=10), tmp_path / "model.onnx", nodes, log)

    assert (metrics["steps"], metrics["ranks"]) == (10, 2)
    assert restarts[1:]
    assert (steps.count(1), set(steps)) == (1, set(range(1, 11)))
    assert (tmp_path / "model.onnx").stat().st_size > 10**6
    shards = sorted({f"shards/{sha256(file)}" for file in orl_faces.store.root.glob("shards/*")})
    assert remote.names() == shards
    for host in "ab":
        assert files_in(tmp_path / host / "training/owner") == ["lock", *shards]
    assert not started()


def test_a_slurm_job_whose_rank_exits_early_fails_within_a_minute_and_the_next_one_resumes(
    orl_faces, orl_embeddings, offline_pack, site, slurm, started, wait_until, tmp_path, monkeypatch
):
    from functools import partial

    from facewright.deid.config import DeidConfig
    from facewright.deid.generator import Generator
    from facewright.deid.iirc.training import train_iirc

    (tmp_path / "sitecustomize.py").write_text(LEAVES_QUIETLY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    config = DeidConfig(steps=12, batch_size=4, iirc={"width": 4}, checkpoint_seconds=0)
    work = partial(
        train_iirc,
        faces=orl_faces,
        embeddings=orl_embeddings,
        guide=offline_pack.recogniser,
        config=config,
    )
    remote, left, steps = str(tmp_path / "remote"), [], []

    def log(step, values):
        if step >= 3 and not left:
            started(RANK="1")[0].send_signal(signal.SIGUSR1)
            left.append(time.monotonic())

    two = site(remote, launcher="slurm", nodes=2, script=str(INFRA / "agents.sbatch"))
    with pytest.raises(StageCrashedError, match="Slurm job 7 ended"):
        launch(work, tmp_path / "generator", two, log)
    assert time.monotonic() - left[0] < 60
    wait_until(lambda: not started(), seconds=10)

    one = site(remote, launcher="slurm")
    metrics = launch(work, tmp_path / "generator", one, lambda step, _: steps.append(step))
    assert (steps[0] >= 3, steps[-1], metrics["ranks"]) == (True, 12, 1)
    assert (slurm / "code").read_text() == "0\n"
    generator = Generator(tmp_path / "generator")
    targets = np.ones((1, generator.card.target_dims), np.float32)
    assert generator.replace(orl_faces.crops(np.arange(1)), targets).crops.shape == (1, 112, 112, 3)


def test_a_mistake_that_ranks_find_is_one_message_and_no_retry(
    work, site, started, wait_until, tmp_path, capfd
):
    with pytest.raises(UserError, match=r"^A recogniser learns to tell people apart"):
        launch(work(people=1), tmp_path / "model.onnx", site(ranks=2))
    wait_until(lambda: not started(), seconds=10)
    said = capfd.readouterr().err
    assert "Traceback" not in said
    assert "failed" not in said


def test_the_command_under_two_torchrun_agents_survives_a_kill(
    orl_source, slurm, started, wait_until, tmp_path, monkeypatch
):
    for person in sorted(orl_source.iterdir())[:3]:
        shutil.copytree(person, tmp_path / "photos" / person.name)
    monkeypatch.setenv("RANKS_PER_NODE", "1")
    for node in "01":
        (tmp_path / f"node{node}").symlink_to(cache_root())
    out, settings = tmp_path / "out", ["train.steps=12", "train.batch_size=4", "train.device=cpu"]
    command = ["sbatch", "--nodes=2", INFRA / "train.sbatch", tmp_path / "photos", "--out", out]
    command += ["--models", "offline", "--workers=1", "--json", "train.checkpoint_seconds=0"]
    subprocess.run([*command, *settings], check=True)

    wait_until(lambda: list(out.glob("unfinished/runs/*/checkpoints/checkpoint.json")))
    started(RANK="1")[0].kill()
    wait_until(lambda: started(TORCHELASTIC_RESTART_COUNT="1"))
    wait_until((slurm / "code").exists)

    said = (slurm / "log").read_text()
    assert (slurm / "code").read_text() == "0\n", said
    (result,) = (json.loads(line) for line in said.splitlines() if line.startswith('{"model"'))
    assert (result["faces"], result["steps"], result["ranks"]) == (30, 12, 2)
    assert os.listdir(out) == ["model.onnx"]
