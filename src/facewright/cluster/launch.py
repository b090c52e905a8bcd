"""Runs a training function where the `compute` settings say, and brings back what it wrote."""

import secrets
import shutil
import sys
import time
from contextlib import AbstractContextManager
from pathlib import Path

from facewright.cluster.arguments import SHARD_SUFFIX, Work, pack
from facewright.cluster.config import ComputeConfig, Site, require_remote
from facewright.cluster.job import Attempt, Job, Result, Transfer, code_version
from facewright.cluster.launchers import Phase, Watch, by_command
from facewright.cluster.ray_nodes import by_ray
from facewright.cluster.slurm import by_slurm
from facewright.cluster.stores import Disk, Store, open_store
from facewright.cluster.torchrun import count_ranks
from facewright.cluster.transfer import fetch, files_in, send
from facewright.config import Device
from facewright.errors import StageCrashedError, UserError
from facewright.files import atomic
from facewright.training.loop import Log

CHECKPOINTS = "checkpoints"
_POLL_SECONDS = 0.5
_RENEW_SECONDS = 4
_LEAVE_SECONDS = 30


def remote_of(remote: str | None, owner: str) -> Store:
    """Give the one place on the remote that holds a workspace's training data."""
    return open_store(require_remote(remote)) / "training" / owner


def _start(url: str, compute: ComputeConfig, device: Device) -> AbstractContextManager[Watch]:
    if compute.launcher == "slurm":
        return by_slurm(url, compute, device)
    return by_ray(url, compute, device) if compute.launcher == "ray" else by_command(url, compute)


def _absent(attempt: Attempt, nodes: int) -> str:
    arrived = (attempt.store / "arrived").names()
    return ", ".join(str(node) for node in range(nodes) if str(node) not in arrived)


def _follow(attempt: Attempt, watch: Watch, compute: ComputeConfig, log: Log | None) -> Result:
    """Relay reports and keep the lease until there is a result, a refusal or a failure."""
    queued = renewed = time.monotonic()
    absent, said = _absent(attempt, compute.node_count), ""
    while True:
        # In this order, so that nothing written just before the end is missed.
        state, result = watch(), attempt.result()
        for step, values in attempt.take_reports():
            if log:
                log(step, values)
        if result:
            return result
        if refusal := attempt.store.read("refusal"):
            raise UserError(refusal.decode())
        absent, now = absent and _absent(attempt, compute.node_count), time.monotonic()
        if state.phase is Phase.ENDED:
            if absent and not (attempt.store / "arrived").names():
                raise UserError(
                    f"No node joined the job: {state.detail}. Each needs this Facewright "
                    "(compute.python) and access to storage.remote."
                )
            raise StageCrashedError(f"Training stopped: {state.detail}. Its checkpoint is kept.")
        if state.phase is Phase.QUEUED:
            queued = now
        if absent and now - queued > compute.wait_seconds:
            raise UserError(
                f"These nodes did not join within {compute.wait_seconds:g} s: {absent}. "
                f"{state.detail or 'They were started'}. Check the nodes, ask for fewer, "
                "or raise compute.wait_seconds."
            )
        if state.detail and state.detail != said:
            print(f"  {(said := state.detail)}", file=sys.stderr, flush=True)
        if now - renewed > _RENEW_SECONDS:
            attempt.renew()
            renewed = now
        time.sleep(_POLL_SECONDS)


def _transfer(inputs: Path, site: Site, attempt: Attempt) -> Transfer:
    names, shards = files_in(inputs), remote_of(site.remote, site.owner) / "shards"
    of_shards = [name for name in names if name.endswith(SHARD_SUFFIX)]
    return Transfer(
        owner=site.owner,
        shards_url=shards.url,
        shards=send(inputs, of_shards, shards),
        others=send(inputs, sorted({*names} - {*of_shards}), attempt.store / "inputs"),
        keep_shards=site.keep_shards,
    )


def _attempt(work: Work, out: Path, site: Site, home: Store, log: Log | None) -> Result:
    compute, device = site.compute, work.keywords["config"].device
    attempt, inputs = Attempt(home / "attempts" / secrets.token_hex(8)), site.folder / "inputs"
    shutil.rmtree(inputs, ignore_errors=True)
    job = Job(
        version=code_version(),
        call=pack(work, inputs),
        inputs=inputs if compute.launcher == "local" else _transfer(inputs, site, attempt),
        checkpoints_url=(home / CHECKPOINTS).url,
        device=device,
        nodes=compute.node_count,
        ranks=compute.ranks,
        restarts=compute.restarts,
    )
    attempt.store.write("job.json", job.model_dump_json().encode())
    attempt.renew()
    with _start(attempt.store.url, compute, device) as watch:
        result = _follow(attempt, watch, compute, log)
        _let_leave(watch)
    with atomic(out) as partial:
        fetch(attempt.store / "outputs", result.files, partial.parent / "fetched")
        (partial.parent / "fetched" / "out").rename(partial)
    return result


def _let_leave(watch: Watch) -> None:
    """Give the nodes a moment to delete their inputs, and to end in success."""
    deadline = time.monotonic() + _LEAVE_SECONDS
    while watch().phase is not Phase.ENDED and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS / 5)


def _refuse_if_in_use(jobs: Store) -> None:
    """Copies of a workspace share one place, where a second job would delete the first one's files.

    A killed launcher leaves its lease behind, so only one that changes is alive.
    """
    leases = {name: jobs.read(name) for name in jobs.names() if name.endswith("/lease")}
    if leases:
        time.sleep(3 * _RENEW_SECONDS)
    if any(jobs.read(name) not in (lease, None) for name, lease in leases.items()):
        raise UserError(
            f"{jobs.url}: a copy of this workspace is training there now. Wait for it, or give "
            "this one another storage.remote."
        )


def _remote_home(site: Site) -> Store:
    """Give a job's place on the remote, and drop what it left there under other keys."""
    every_job = remote_of(site.remote, site.owner) / "jobs"
    _refuse_if_in_use(every_job)
    jobs = every_job / site.name.replace("@", "-")
    for key in {name.partition("/")[0] for name in jobs.names()} - {site.key}:
        (jobs / key).clear()
    return jobs / site.key


def launch(work: Work, out: Path, site: Site, log: Log | None = None) -> dict[str, float]:
    """Do what `work(out=out, log=log)` would, from the checkpoint of an earlier attempt if any.

    A UserError on a node is raised here. A StageCrashedError means that another call may finish.
    """
    compute, device = site.compute, work.keywords["config"].device
    local = compute.launcher == "local"
    if local and count_ranks(compute.ranks, device) == 1:
        return work(out=out, checkpoints=site.folder / CHECKPOINTS, log=log) | {"ranks": 1}
    home = Disk(site.folder.resolve()) if local else _remote_home(site)
    # This also withdraws the lease of any nodes that outlived their launcher.
    (home / "attempts").clear()
    try:
        result = _attempt(work, out, site, home, log)
    finally:
        (home / "attempts").clear()
    if not local:
        (home if site.keep_shards else remote_of(site.remote, site.owner)).clear()
    return result.metrics
