"""`python -m facewright.cluster.agent ATTEMPT [NODE [ADDRESS]]`: what runs once on each node.

It fetches the inputs, meets the other nodes, and becomes the torchrun agent of this node's ranks.
"""

import os
import shutil
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from facewright.cluster.job import Attempt, Job, Transfer
from facewright.cluster.stores import open_store
from facewright.cluster.torchrun import count_ranks, free_port, run_ranks
from facewright.cluster.transfer import fetch_inputs, node_cache
from facewright.errors import UserError

LEASE_SECONDS = 120
_POLL_SECONDS = 1


def _folder(job: Job, attempt: Attempt, node: int) -> Path:
    if isinstance(job.inputs, Path):
        return job.inputs
    return node_cache(job.inputs.owner) / "jobs" / Path(attempt.store.url).name / str(node)


def _tidy(job: Job, folder: Path) -> None:
    if isinstance(job.inputs, Transfer):
        whole = node_cache(job.inputs.owner)
        shutil.rmtree(folder if job.inputs.keep_shards else whole, ignore_errors=True)


def _wait_for_release(attempt: Attempt) -> None:
    """Return when whatever started this process dies, or the lease is withdrawn or lapses."""
    parent, seen, seen_at = os.getppid(), None, time.monotonic()
    while os.getppid() == parent and time.monotonic() - seen_at < LEASE_SECONDS:
        with suppress(OSError, UserError):  # an outage counts as silence
            lease = attempt.store.read("lease")
            if lease is None:
                return
            if lease != seen:
                seen, seen_at = lease, time.monotonic()
        time.sleep(_POLL_SECONDS)


def _meet(attempt: Attempt, job: Job, node: int, address: str) -> str:
    """Wait until every node has its inputs. Give the first one's endpoint."""
    ready = attempt.store / "ready"
    ready.write(str(node), f"{address}:{free_port()}".encode())
    while len(ready.names()) < job.nodes:
        time.sleep(_POLL_SECONDS / 4)
    return (ready.read("0") or b"").decode()


def serve(attempt: Attempt, node: int, address: str) -> None:
    job = attempt.job()
    folder = _folder(job, attempt, node)

    def leave_with_launcher() -> None:
        _wait_for_release(attempt)
        _tidy(job, folder)
        os._exit(1)  # the ranks follow

    threading.Thread(target=leave_with_launcher, daemon=True).start()
    attempt.store.write(f"arrived/{node}", b"")
    try:
        ranks = count_ranks(job.ranks, job.device)
        if isinstance(job.inputs, Transfer):
            fetch_inputs(job.inputs, attempt.store / "inputs", folder)
        endpoint = _meet(attempt, job, node, address)
        worker = ["-P", "-u", "-m", "facewright.cluster.worker", attempt.store.url, str(folder)]
        run_ranks(worker, job, node, ranks, address, endpoint, folder / "torchrun")
    finally:
        _tidy(job, folder)


def main(url: str, node: str | None = None, address: str | None = None) -> None:
    attempt, index = Attempt(open_store(url)), int(node or os.environ["SLURM_NODEID"])
    place = f"Node {index} ({socket.gethostname()})"
    address = os.environ.get("FACEWRIGHT_NODE_ADDRESS") or address or socket.gethostname()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        try:
            serve(attempt, index, address)
        except UserError as error:
            if attempt.store.read("lease") is None:
                raise
            attempt.refuse(f"{place}: {error}")
            sys.exit(1)
    except (UserError, OSError) as error:
        sys.exit(f"{place}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
