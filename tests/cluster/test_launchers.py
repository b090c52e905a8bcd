"""Jobs that end before any rank starts."""

import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import facewright
from facewright.cluster.job import Attempt
from facewright.cluster.launch import launch
from facewright.cluster.stores import Disk
from facewright.errors import UserError
from facewright.workspace.one_shot_settings import one_shot_settings


@pytest.fixture
def refusal(work, site, tmp_path):
    def launched(device="cpu", **compute):
        with pytest.raises(UserError) as caught:
            launch(work(device=device), tmp_path / "out", site(str(tmp_path / "remote"), **compute))
        assert not list(tmp_path.glob("remote/training/owner/jobs/*/*/*/*"))
        return str(caught.value)

    return launched


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["compute=ray"], "storage.remote: not set"),
        (["compute=ssh", "storage.remote=/shared"], "needs its nodes"),
        (["compute.nodes=2"], "several nodes need"),
        (["storage.remote=relative/folder"], "storage.remote='relative/folder' is not valid"),
        (["compute=ssh", "compute.hosts=['a b']"], "compute.hosts.0='a b' is not valid"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_work(overrides, message):
    with pytest.raises(UserError, match=message):
        one_shot_settings(None, overrides)


def test_nodes_that_never_come_are_named_and_stopped(refusal, started):
    command = ("sh", "-c", "exec sleep 60")
    message = refusal(launcher="command", hosts=("a", "b"), command=command, wait_seconds=0.1)
    assert "did not join within 0.1 s: 0, 1" in message
    assert not started()


def test_a_command_that_is_missing_or_fails_is_not_retried(refusal):
    one_host = {"launcher": "command", "hosts": ("a",)}
    assert "correct compute.command" in refusal(**one_host, command=("no-such-ssh",))
    assert "node 0 ended with code 1" in refusal(**one_host, command=("false",))


def test_a_copy_of_the_workspace_leaves_a_running_job_alone(
    work, site, refusal, tmp_path, monkeypatch
):
    monkeypatch.setattr("facewright.cluster.launch._RENEW_SECONDS", 0.2)
    theirs = Attempt(Disk(tmp_path / "remote/training/owner/jobs/teacher-2/other/attempts/1"))
    theirs.renew()
    compute = {"launcher": "command", "hosts": ("a",), "command": ("false",)}
    with monkeypatch.context() as while_waiting:
        while_waiting.setattr(time, "sleep", lambda _: theirs.renew())
        with pytest.raises(UserError, match="a copy of this workspace is training"):
            launch(work(), tmp_path / "out", site(str(tmp_path / "remote"), **compute))
    assert theirs.store.read("lease")
    assert "No node joined" in refusal(**compute)  # a lease that nobody renews is no obstacle


def test_a_node_with_other_code_says_so(refusal, tmp_path):
    other = tmp_path / "other/facewright"
    shutil.copytree(Path(facewright.__file__).parent, other)
    with (other / "models/networks/micro.py").open("a") as file:
        file.write("CHANGED = True\n")
    message = refusal(
        launcher="command", hosts=("a",), command=("env", f"PYTHONPATH={other.parent}")
    )
    assert message.startswith("Node 0 (")
    assert message.endswith("Install the same version on every node.")


def test_slurm_s_refusal_reaches_the_user(refusal, slurm):
    (slurm / "refuse").touch()
    options = {"nodes": 3, "ranks": 4, "cores": 2, "sbatch": ("--partition=g p u",)}
    assert "invalid partition" in refusal("cuda", launcher="slurm", **options)
    wanted = {"--nodes=3", "--gpus-per-node=4", "--cpus-per-task=8", "--partition=g p u"}
    assert wanted <= set((slurm / "submitted").read_text().splitlines())


def test_time_in_the_queue_does_not_count_as_waiting_for_nodes(refusal, slurm, started, capfd):
    (slurm / "hold").touch()
    threading.Timer(1, (slurm / "hold").unlink).start()
    (script := slurm / "job.sh").write_text("#!/bin/sh\nexec sleep 60")
    script.chmod(0o755)
    message = refusal(launcher="slurm", script=str(script), wait_seconds=0.1)
    assert "Slurm job 7 is running" in message
    assert "Slurm job 7 is waiting (Resources)" in capfd.readouterr().err


def test_killing_the_launcher_s_whole_group_cancels_a_queued_job(slurm, started, wait_until):
    (slurm / "hold").touch()
    program = """if True:
        import os, signal
        from facewright.cluster.config import ComputeConfig
        from facewright.cluster.slurm import by_slurm
        with by_slurm("/remote/attempt", ComputeConfig(launcher="slurm"), "cpu") as watch:
            print(watch().phase.name, flush=True)
            os.killpg(0, signal.SIGKILL)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, process_group=0)
    assert done.stdout == b"QUEUED\n"
    wait_until(lambda: not started(), seconds=5)
    assert not (slurm / "state").exists()


def test_a_node_leaves_when_its_lease_is_no_longer_renewed(tmp_path, monkeypatch):
    from facewright.cluster import agent

    monkeypatch.setattr(agent, "LEASE_SECONDS", 0.5)
    monkeypatch.setattr(agent, "_POLL_SECONDS", 0.01)
    attempt = Attempt(Disk(tmp_path))
    attempt.renew()
    node = threading.Thread(target=agent._wait_for_release, args=[attempt], daemon=True)
    node.start()
    for _ in range(20):
        attempt.renew()
        time.sleep(0.04)
    assert node.is_alive()
    node.join(10)
    assert not node.is_alive()
