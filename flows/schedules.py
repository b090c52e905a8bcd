"""A workspace's schedules, each a Prefect deployment with its automations."""

import getpass
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.states import Cancelling
from prefect.workers.process import ProcessWorker

from facewright import __version__
from facewright.errors import UserError
from facewright.flows.automations import HEARTBEAT_SECONDS, find_notifier, watch
from facewright.flows.timetable import Timetable
from facewright.workspace.clones import Address

FLOW = "facewright-scheduled"
_ENTRYPOINT = "facewright.flows.scheduled.scheduled"
_JOB = {
    # By default a further interpreter would first fetch the flow's code, which is installed.
    "command": "python -P -m prefect.engine",
    "env": {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS)},
    # With no pipe to the worker, a run can finish even if the worker alone dies.
    "stream_output": False,
}
_POLL_SECONDS = 2
_BEGUN = ["PENDING", "RUNNING", "COMPLETED", "FAILED", "CRASHED", "CANCELLING"]


def tag_of(workspace_id: str) -> str:
    """Name a workspace's work queue, and the tag on its deployments and their runs."""
    return f"workspace-{workspace_id}"


def memory_of(deployment_id: object) -> str:
    """Name the Prefect variable in which a schedule notes the data that it last ran on."""
    return f"facewright-seen-{deployment_id}"


@contextmanager
def _client() -> Iterator[SyncPrefectClient]:
    with get_client(sync_client=True) as client:
        yield client


def runs_in(client: SyncPrefectClient, types: list[str], **filters: Any) -> list[FlowRun]:
    """List the runs in some states that match the filters, the latest due first."""
    wanted = FlowRunFilter.model_validate({"state": {"type": {"any_": types}}, **filters})
    return client.read_flow_runs(flow_run_filter=wanted, sort=FlowRunSort.EXPECTED_START_TIME_DESC)


def _deployments(client: SyncPrefectClient, workspace_id: str) -> dict[str, DeploymentResponse]:
    tagged = DeploymentFilter.model_validate({"tags": {"all_": [tag_of(workspace_id)]}})
    found = client.read_deployments(deployment_filter=tagged)
    return {x.name.removesuffix(f"-{workspace_id}"): x for x in found}


def _named(client: SyncPrefectClient, workspace_id: str, name: str) -> DeploymentResponse:
    if name not in (known := _deployments(client, workspace_id)):
        raise UserError(
            f"There is no schedule {name!r}. This workspace has: {', '.join(known) or 'none'}."
        )
    return known[name]


def _make_queue(client: SyncPrefectClient, pool: str, queue: str) -> None:
    """All schedules of a workspace share a queue, which lets one run through at a time."""
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=pool, type="process", base_job_template=template)
        )
    with suppress(ObjectAlreadyExists):
        client.create_work_queue(queue, concurrency_limit=1, work_pool_name=pool)


def save_schedule(address: Address, timetable: Timetable) -> None:
    """Make a schedule, or replace the one of that name."""
    tag, when = tag_of(address.id), timetable.prefect_schedule()
    parameters = {
        "address": address.model_dump(),
        "job": timetable.job.model_dump(),
        "schedule": f"the schedule {timetable.name}, made by {getpass.getuser()}",
    }
    with _client() as client:
        notifier = find_notifier(client, timetable.notify) if timetable.notify else None
        pools = {
            x.work_pool_name
            for name, x in _deployments(client, address.id).items()
            if name != timetable.name
        }
        if others := pools - {timetable.pool}:
            raise UserError(
                f"--pool: this workspace's other schedules use {others.pop()}, and only one pool "
                "can keep their runs apart. Use that pool, or remove them."
            )
        _make_queue(client, timetable.pool, tag)
        identifier = client.create_deployment(
            client.create_flow_from_name(FLOW),
            f"{timetable.name}-{address.id}",
            version=__version__,
            description=timetable.describe(),
            schedules=[DeploymentScheduleCreate(schedule=when, active=True)] if when else [],
            parameters=parameters,
            enforce_parameter_schema=False,
            tags=[tag],
            work_pool_name=timetable.pool,
            work_queue_name=tag,
            entrypoint=_ENTRYPOINT,
            job_variables=_JOB,
        )
        watch(client, identifier, timetable, notifier)
        with suppress(ObjectNotFound):
            client.delete_variable_by_name(memory_of(identifier))


def remove_schedule(workspace_id: str, name: str) -> None:
    with _client() as client:
        identifier = _named(client, workspace_id, name).id
        if runs_in(client, ["PENDING", "RUNNING"], deployment_id={"any_": [identifier]}):
            raise UserError(f"{name}: has a run in progress. Wait for it, or use --cancel first.")
        client.delete_deployment(identifier)
        client.delete_resource_owned_automations(f"prefect.deployment.{identifier}")
        with suppress(ObjectNotFound):
            client.delete_variable_by_name(memory_of(identifier))


def start_now(workspace_id: str, name: str) -> FlowRun:
    """Queue a run, whether or not there is new data."""
    with _client() as client:
        deployment = _named(client, workspace_id, name)
        job = deployment.parameters["job"] | {"on_new_data": False}
        parameters = {"job": job, "asker": getpass.getuser()}
        return client.create_flow_run_from_deployment(deployment.id, parameters=parameters)


def wait_for(run: FlowRun) -> tuple[bool, dict[str, str]]:
    """Wait for a run to end. Say whether it completed, and how it ended."""
    with _client() as client:
        while not (run.state and run.state.is_final()):
            time.sleep(_POLL_SECONDS)
            run = client.read_flow_run(run.id)
    return run.state.is_completed(), _brief(run)


def cancel_runs(workspace_id: str, name: str | None) -> list[str]:
    """Stop the run in progress of one schedule, or of any. Give the names of the runs."""
    with _client() as client:
        chosen = (
            [_named(client, workspace_id, name)]
            if name
            else _deployments(client, workspace_id).values()
        )
        runs = (
            runs_in(client, ["PENDING", "RUNNING"], deployment_id={"any_": [x.id for x in chosen]})
            if chosen
            else []
        )
        for run in runs:
            client.set_flow_run_state(run.id, Cancelling(message=f"By {getpass.getuser()}."))
    return [run.name for run in runs]


@dataclass(frozen=True)
class Listed:
    name: str
    deployment: str
    description: str
    workers: int
    """How many are online in its pool."""
    last_run: dict[str, str] | None


def _brief(run: FlowRun) -> dict[str, str]:
    message = (run.state and run.state.message) or ""
    return {"id": str(run.id), "name": run.name, "state": str(run.state_name), "message": message}


def list_schedules(workspace_id: str) -> list[Listed]:
    listed = []
    with _client() as client:
        for name, found in sorted(_deployments(client, workspace_id).items()):
            workers = client.read_workers_for_work_pool(str(found.work_pool_name))
            runs = runs_in(client, [*_BEGUN, "CANCELLED"], deployment_id={"any_": [found.id]})
            last = next((_brief(run) for run in runs if run.state_name != "Skipped"), None)
            online = sum(worker.status == "ONLINE" for worker in workers)
            description = f"{found.description}{', paused' * found.paused}"
            listed.append(Listed(name, f"{FLOW}/{found.name}", description, online, last))
    return listed
