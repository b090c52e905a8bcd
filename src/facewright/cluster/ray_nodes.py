"""Runs the agents as tasks on distinct nodes of a running Ray cluster."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from facewright.cluster.config import ComputeConfig
from facewright.cluster.launchers import AGENT, Phase, State, Watch, state_of
from facewright.config import Device
from facewright.errors import UserError


def _connect(address: str) -> Any:
    # Each try at a head that is not there takes 40 seconds, and Ray would make twenty.
    os.environ.setdefault("RAY_gcs_server_port_wait_time_s", "1")
    try:
        import ray
    except ModuleNotFoundError:
        raise UserError("compute=ray needs Ray: pip install 'facewright[ray]'") from None
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise UserError(
            f"compute.address={address}: cannot join a Ray cluster there. Run this on one of its "
            f"nodes, with its token. Ray says: {str(error).strip().splitlines()[0]}"
        ) from error
    return ray


@contextmanager
def by_ray(url: str, compute: ComputeConfig, device: Device) -> Iterator[Watch]:
    """The tasks and their reservation belong to this process, and Ray ends them with it."""
    ray, ranks, arguments = _connect(compute.address), compute.ranks or 1, [*AGENT, url]
    cores, gpus = compute.cores * ranks, ranks * (device == "cuda")

    # A local function travels by value, so it also starts on a node with another Facewright.
    @ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=0)  # type: ignore[untyped-decorator]
    def agent(node: int) -> int:
        address = ray.util.get_node_ip_address()
        return subprocess.call([sys.executable, *arguments, str(node), address], stdout=2)

    try:
        group = ray.util.placement_group(
            [{"CPU": cores, "GPU": gpus}] * compute.nodes, strategy="STRICT_SPREAD"
        )
        within = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy
        tasks = [
            agent.options(scheduling_strategy=within(group, node)).remote(node)
            for node in range(compute.nodes)
        ]
        placed = group.ready()

        def watch() -> State:
            if not ray.wait([placed], timeout=0)[0]:
                need = f"{compute.nodes} nodes that each have {cores} cores and {gpus} GPUs free"
                return State(Phase.STARTED, f"Ray is looking for {need}")
            ended = ray.wait(tasks, num_returns=len(tasks), timeout=0)[0]
            try:
                return state_of([ray.get(task) if task in ended else None for task in tasks])
            except ray.exceptions.RayError as error:
                return State(Phase.ENDED, f"Ray lost a node ({type(error).__name__})")

        yield watch
    finally:
        ray.shutdown()
