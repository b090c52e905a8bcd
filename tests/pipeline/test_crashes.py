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


def start_training(project):
    """Start a run, and return once the stage has saved a checkpoint."""
    flow = subprocess.Popen(
        project.command("run", *LONG_TRAINING), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    wait_until(lambda: list(project.root.glob(".facewright/checkpoints/train/*/[!.]*")))
    return flow


def test_killing_the_flow_leaves_no_process_and_the_next_run_carries_on(project):
    with start_training(project) as flow:
        family = psutil.Process(flow.pid).children(recursive=True)
        for process in family:
            process.suspend() if "forkserver" in " ".join(process.cmdline()) else None
        assert "another run is using this workspace" in project.call("run").stderr
        assert project.json("status")["running"]
        flow.kill()
    assert len(family) >= 3
    wait_until(lambda: not any(map(alive, family)), seconds=10)

    assert project.ran(*LONG_TRAINING) == ["train"]
    assert not project.runs("attributes.status = 'RUNNING'")
    assert len(project.runs("attributes.status = 'KILLED'")) == 2
    assert not list(project.root.glob("out/.partial*"))
    with closing(sqlite3.connect(project.root / ".facewright/prefect/prefect.db")) as db:
        states = sorted(state for (state,) in db.execute("SELECT state_type FROM flow_run"))
    assert states == ["COMPLETED", "COMPLETED", "CRASHED"]


def test_a_killed_stage_is_retried(project):
    with start_training(project) as flow:
        family = psutil.Process(flow.pid).children(recursive=True)
        (stage,) = (
            process
            for process in family
            if "facewright.flows.forkserver" in process.parent().cmdline()
        )
        stage.kill()
        assert flow.wait(120) == 0
    attempts = project.runs("tags.`facewright.stage` = 'train' and params.`train.steps` = '25'")
    assert [run.info.status for run in attempts] == ["FINISHED", "KILLED"]
