import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import psutil

LONG_TRAINING = ("train", "train.steps=25", "train.checkpoint_seconds=0")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def checkpointing_stage(project, flow, but=None):
    """Wait until a stage's process, other than `but`, has saved a checkpoint."""

    def forks():
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(flow.pid).children(recursive=True)
            forked = (p for p in family if "facewright.flows.forkserver" in p.parent().cmdline())
            return [process for process in forked if process != but]

    def checkpoints():
        with suppress(FileNotFoundError):
            files = project.root.glob(".facewright/checkpoints/train/*/checkpoints/checkpoint.json")
            return {file.stat().st_mtime_ns for file in files}

    (stage,) = wait_until(forks)
    earlier = checkpoints() or set()
    wait_until(lambda: (checkpoints() or set()) - earlier)
    return stage


def test_a_killed_stage_is_retried_and_a_killed_flow_leaves_no_process_and_carries_on(project):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(project.command("run", *LONG_TRAINING), **quiet) as flow:
        first = checkpointing_stage(project, flow)
        first.kill()
        checkpointing_stage(project, flow, but=first).suspend()
        family = psutil.Process(flow.pid).children(recursive=True)
        assert "another run is using this workspace" in project.call("run").stderr
        assert project.json("status")["running"]
        flow.kill()
    assert len(family) >= 3
    wait_until(lambda: not any(map(alive, family)), seconds=10)

    assert project.ran(*LONG_TRAINING) == ["train"]
    assert not project.runs("attributes.status = 'RUNNING'")
    assert len(project.runs("attributes.status = 'KILLED'")) == 3
    assert not list(project.root.glob("out/.partial*"))
    with closing(sqlite3.connect(project.root / ".facewright/prefect/prefect.db")) as db:
        states = sorted(state for (state,) in db.execute("SELECT state_type FROM flow_run"))
    assert states == ["COMPLETED", "COMPLETED", "CRASHED"]
