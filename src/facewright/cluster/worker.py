"""`python -m facewright.cluster.worker ATTEMPT INPUTS`: one rank, under every launcher."""

import os
import shutil
import signal
import socket
import sys
from datetime import timedelta
from pathlib import Path

from torch.distributed import TCPStore  # type: ignore[attr-defined]

from facewright.cluster.arguments import unpack
from facewright.cluster.job import Attempt, Result
from facewright.cluster.stores import open_store
from facewright.cluster.torchrun import LOOPBACK
from facewright.cluster.transfer import files_in, send
from facewright.errors import UserError
from facewright.parallel import exit_with


def _serve_on_loopback() -> TCPStore:
    """Open the ranks' store before torch does, which would listen on every interface."""
    port = int(os.environ["MASTER_PORT"])
    return TCPStore(
        LOOPBACK,
        port,
        is_master=True,
        timeout=timedelta(minutes=1),
        multi_tenant=True,
        master_listen_fd=socket.create_server((LOOPBACK, port)).detach(),
    )


def train(attempt: Attempt, inputs: Path) -> None:
    job, first, outputs = attempt.job(), os.environ["RANK"] == "0", inputs / "outputs"
    _held = _serve_on_loopback() if first and job.nodes == 1 else None
    if first:
        shutil.rmtree(outputs, ignore_errors=True)
    work, checkpoints = unpack(job.call, inputs), open_store(job.checkpoints_url)
    metrics = work(out=outputs / "out", checkpoints=checkpoints, log=attempt.report)
    if first:
        files = send(outputs, files_in(outputs), attempt.store / "outputs")
        result = Result(metrics=metrics | {"ranks": int(os.environ["WORLD_SIZE"])}, files=files)
        attempt.store.write("result.json", result.model_dump_json().encode())


def main(url: str, inputs: str) -> None:
    exit_with(os.getppid())  # torchrun puts its ranks beyond the reach of a group's kill
    attempt = Attempt(open_store(url))
    try:
        train(attempt, Path(inputs))
    except UserError as error:
        attempt.refuse(str(error))
        signal.pause()  # The launcher ends the job. An exit would have torchrun try again.
    except OSError as error:  # such as a full disk or an outage: worth a restart
        sys.exit(f"Rank {os.environ['RANK']}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
