import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

# Stand-ins with as much of Slurm's interface as the launcher and the batch scripts use.
SLURM = {
    "sbatch": """
        printf '%s\\n' "$@" > "$S/submitted"
        [ -e "$S/refuse" ] && { echo "sbatch: error: invalid partition" >&2; exit 1; }
        while :; do case "$1" in
            --nodes=*) export SLURM_JOB_NUM_NODES=${1#*=};;
            --job-name=*) echo "${1#*=}" > "$S/name";;
            --wrap=*) set -- sh -c "${1#*=}"; break;;
            --*) ;;
            *) break;;
        esac; shift; done
        export SLURM_JOB_ID=7 SLURMD_NODENAME=127.0.0.1
        echo "PENDING Resources" > "$S/state"
        setsid bash -c 'while [ -e "$S/hold" ]; do sleep 0.1; done
            echo "RUNNING None" > "$S/state"; "$@"; echo $? > "$S/code"; rm "$S/state"
            ' job "$@" >> "$S/log" 2>&1 &
        echo $! > "$S/group"
        echo "7;cluster"
    """,
    "srun": """
        shift
        for node in $(seq 0 $((SLURM_JOB_NUM_NODES - 1))); do
            SLURM_NODEID=$node FACEWRIGHT_CACHE="$NODE_CACHE$node" "$@" &
        done
        for node in $(jobs -p); do wait -n || { kill $(jobs -p); exit 1; }; done
    """,
    "squeue": """
        cat "$S/state" 2> /dev/null || { echo "error: Invalid job id specified" >&2; exit 1; }
    """,
    "scancel": """
        [ "$1" = "--name=$(cat "$S/name")" ] && kill -- -"$(cat "$S/group")"
        rm -f "$S/state"
    """,
}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """The folder in which the stand-ins keep their one job's state."""
    folder = tmp_path / "slurm"
    folder.mkdir()
    for name, body in SLURM.items():
        (folder / name).write_text(f"#!/bin/bash\nexport S='{folder}'\n{body}")
        (folder / name).chmod(0o755)
    path = [folder, Path(sys.executable).parent, os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    monkeypatch.setenv("NODE_CACHE", str(tmp_path / "node"))
    return folder


@pytest.fixture
def wait_until():
    def wait(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return found

    return wait


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Find the living processes that stem from this test, by their environment."""
    monkeypatch.setenv("TEST_MARK", str(tmp_path))

    def find(**variables):
        wanted, found = (variables | {"TEST_MARK": str(tmp_path)}).items(), []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if wanted <= process.environ().items() and process.pid != os.getpid():
                    found.append(process)
        return found

    yield find
    for process in find():
        with suppress(psutil.Error):
            process.kill()


@pytest.fixture
def site(tmp_path):
    from facewright.cluster.config import ComputeConfig, Site

    def make(remote=None, key="key", **compute):
        return Site(ComputeConfig(**compute), remote, "owner", "teacher@2", key, tmp_path / "job")

    return make


@pytest.fixture
def work(orl_faces, offline_pack):
    from functools import partial

    from facewright.training.config import TrainConfig
    from facewright.training.recogniser import train_recogniser

    def make(people=6, **settings):
        kept = sorted(set(orl_faces.identities))[:people]
        faces = orl_faces.select(sum(orl_faces.identities == person for person in kept) > 0)
        config = TrainConfig(**{"steps": 2, "batch_size": 4, "checkpoint_seconds": 0} | settings)
        return partial(
            train_recogniser, faces=faces, teacher=offline_pack.recogniser, config=config
        )

    return make
