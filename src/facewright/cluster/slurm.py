"""Submits the agents as one Slurm job, and follows it through the queue."""

import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facewright.cluster.config import ComputeConfig
from facewright.cluster.launchers import AGENT, Phase, State, Watch
from facewright.config import Device
from facewright.errors import UserError

_LONGEST_PAUSE_SECONDS = 30
_WAITING = ("PENDING", "CONFIGURING")
_ALIVE = ("RUNNING", "SUSPENDED", "RESIZING", "SIGNALING", "STOPPED")


def _submit(url: str, name: str, compute: ComputeConfig, device: Device) -> str:
    cores = f"--cpus-per-task={compute.cores * (compute.ranks or 1)}"
    gpus = [f"--gpus-per-node={compute.ranks}"] if device == "cuda" and compute.ranks else []
    agents = ["srun", "--kill-on-bad-exit", compute.python or sys.executable, *AGENT, url]
    script = [compute.script, *agents] if compute.script else [f"--wrap={shlex.join(agents)}"]
    # Later options win: the user's may change the resources, but not how the job is found.
    command = ["sbatch", cores, *gpus, *compute.sbatch, f"--nodes={compute.nodes}"]
    command += ["--ntasks-per-node=1", f"--job-name={name}", "--no-requeue", "--parsable", *script]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise UserError(
            f"Slurm refused the job: {' '.join(done.stderr.split())} "
            "Check compute.sbatch, compute.script and compute.nodes."
        )
    return done.stdout.split()[-1].partition(";")[0]


def _look_up(job: str, known: State) -> State:
    command = ["squeue", "--noheader", f"--jobs={job}", "--format=%T %r"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode and "Invalid job id" not in done.stderr:
        return known  # a busy controller says nothing about the job
    state, _, reason = done.stdout.strip().partition(" ")
    if state in _WAITING:
        return State(Phase.QUEUED, f"Slurm job {job} is waiting ({reason})")
    if state in _ALIVE:
        return State(Phase.STARTED, f"Slurm job {job} is running")
    return State(Phase.ENDED, f"Slurm job {job} ended, and its log (slurm-{job}.out) says how")


@contextmanager
def by_slurm(url: str, compute: ComputeConfig, device: Device) -> Iterator[Watch]:
    if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
        raise UserError(
            f"{missing[0]}: not found. Run this on a machine that can submit to Slurm, "
            "or choose another compute.launcher."
        )
    name = f"facewright-{Path(url).name}"
    # The kernel closes this pipe however this process ends, and a kill of its group spares the
    # shell. So not even a job that is still in the queue is left behind.
    guard = ["/bin/sh", "-c", 'read line; scancel --name="$0"', name]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        guard, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ):
        job = _submit(url, name, compute, device)
        state, due, pause = State(Phase.QUEUED), 0.0, 1.0

        def watch() -> State:
            nonlocal state, due, pause
            if time.monotonic() >= due:
                state, due = _look_up(job, state), time.monotonic() + pause
                pause = min(1.2 * pause, _LONGEST_PAUSE_SECONDS)
            return state

        yield watch
