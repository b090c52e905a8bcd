"""torchrun's agent, which starts a node's ranks and starts them again after one is lost."""

import os
import socket
import sys
from pathlib import Path

import torch
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.elastic.rendezvous import RendezvousError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from facewright.cluster.job import Job
from facewright.config import Device
from facewright.errors import UserError
from facewright.parallel import cores

LOOPBACK = "127.0.0.1"
# The nodes have already met through the store, so this only bounds the wait for a lost one.
_REJOIN_SECONDS = 30
_STOP_SECONDS = 5


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


def count_ranks(asked: int | None, device: Device) -> int:
    """Give the number of training processes on this machine."""
    if device == "cpu":
        return asked or 1
    gpus = torch.cuda.device_count()
    if gpus < (asked or 1):
        raise UserError(
            f"device is cuda, and torch finds {gpus} GPUs for {asked or 1} ranks. Install a CUDA "
            "build of torch on a machine with GPUs, lower compute.ranks, or set device=cpu."
        )
    return asked or gpus


def run_ranks(
    arguments: list[str], job: Job, node: int, ranks: int, address: str, endpoint: str, logs: Path
) -> None:
    """Run Python with these arguments as each of this node's ranks, until all have finished."""
    # Otherwise restarted ranks find their predecessors' addresses in the agent's store, and hang.
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    threads = int(os.environ.get("OMP_NUM_THREADS") or cores())
    os.environ["OMP_NUM_THREADS"] = str(max(threads // ranks, 1))
    meeting: dict[str, object] = {"is_host": node == 0, "join_timeout": _REJOIN_SECONDS}
    if job.nodes == 1:
        # torch's TCP store has no password, and listens on every interface.
        logs.mkdir(parents=True, exist_ok=True)
        address, endpoint, meeting = LOOPBACK, str(logs / "meeting"), {"store_type": "file"}
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = socket.if_indextoname(1)
    config = LaunchConfig(
        min_nodes=job.nodes,
        max_nodes=job.nodes,
        nproc_per_node=ranks,
        run_id="facewright",
        rdzv_backend="c10d",
        rdzv_endpoint=endpoint,
        rdzv_configs=meeting,
        max_restarts=job.restarts,
        local_addr=address,
        shutdown_timeout=_STOP_SECONDS,
        logs_specs=DefaultLogsSpecs(str(logs)),
    )
    try:
        elastic_launch(config, sys.executable)(*arguments)
    except (ChildFailedError, SignalException):
        sys.exit(1)  # torch has said which rank failed, and how
    except RendezvousError as error:
        raise ConnectionError(
            f"cannot meet the other nodes at {endpoint} ({type(error).__name__}). One is lost, or "
            "they cannot reach each other: FACEWRIGHT_NODE_ADDRESS sets a node's address."
        ) from error
