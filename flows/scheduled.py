"""The flow that a worker runs: restore the workspace, run it, push it, and sum it up."""

import errno
import re
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from mlflow.exceptions import MlflowException
from prefect import flow, get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Completed, Crashed, Failed
from prefect.variables import Variable

from facewright.errors import StageCrashedError, UserError
from facewright.files import sha256, write_text
from facewright.flows.automations import WITHHELD
from facewright.flows.pipeline import Outcome, run_tracked
from facewright.flows.schedules import FLOW, memory_of, runs_in, tag_of
from facewright.flows.server import require_servers
from facewright.flows.session import prepare
from facewright.flows.timetable import Job
from facewright.lineage.history import History
from facewright.lineage.restore import held_here
from facewright.reports.summary import summary_json, summary_lines
from facewright.sources.entries import UnreachableSourceError
from facewright.workspace import commits
from facewright.workspace.clones import Address, cloned
from facewright.workspace.findings import load_findings
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import WorkspaceBusyError
from facewright.workspace.mlflow_store import check_tracking_server, without_passwords
from facewright.workspace.preflight import Pins, make_pins
from facewright.workspace.remote import Remote, pull, push
from facewright.workspace.status import tentatively

_PASSING_CODES = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED")


def may_pass(error: BaseException | None) -> bool:
    """Tell an outage from a fault that the same attempt would meet again."""
    if isinstance(error, MlflowException):
        return error.error_code in _PASSING_CODES
    if isinstance(error, OSError):
        return error.errno in (None, errno.ENOSPC) or isinstance(error, ConnectionError)
    if isinstance(error, UnreachableSourceError | WorkspaceBusyError):
        return True
    return (
        isinstance(error, UserError)
        and isinstance(error.__cause__, MlflowException)
        and may_pass(error.__cause__)
    )


def _pins(workspace: Workspace, job: Job) -> Pins:
    """Do the preflight, whose messages may name a person and so stay on this machine."""
    note = workspace.state / "preflight.log"
    where = f"`facewright doctor` says why, as does {note} on {socket.gethostname()}."
    try:
        pins = make_pins(workspace, job.settings)
        # Going on with the last listing would hide a dead mount for ever.
        if pins.unreachable:
            raise UnreachableSourceError(pins.unreachable[0], "Let the worker reach it.")
    except UserError as error:
        write_text(note, f"{error}\n")
        if may_pass(error):
            raise ConnectionError(
                f"The worker cannot reach a source or a server. {where}"
            ) from None
        raise UserError(f"The settings or the inputs were refused. {where}") from None
    return pins


def _sum_up(workspace: Workspace, outcome: Outcome, commit: str, error: Exception | None) -> bool:
    """Leave a summary in Prefect. Say whether a release was withheld."""
    findings = load_findings(workspace.metrics, outcome.stages)
    ran = [name for name, state in outcome.stages.items() if state == "ran"]
    rows = [("Stopped", str(error))] if error else []
    rows += [("Ran", ", ".join(ran) or "nothing"), *summary_lines(findings)]
    if standing := outcome.standing:
        rows += [("Registered as", standing.model), ("Champion", standing.champion or "none yet")]
        rows += [(x.action.capitalize(), x.reason) for x in filter(None, [standing.decision])]
    rows += [("Commit", commit), ("MLflow run", outcome.mlflow_run)]
    cells = [
        [re.sub(r"[\\`*_\[\]<>|&!~]", r"\\\g<0>", " ".join(x.split())) for x in row] for row in rows
    ]
    table = "".join(f"| {title} | {text} |\n" for title, text in cells)
    create_markdown_artifact(
        f"| | |\n|---|---|\n{table}", key=str(deployment.name), description=flow_run.name
    )
    return summary_json(findings).get("released") is False


def _attempt(address: Address, job: Job, by: str) -> State[Any]:
    require_servers()
    check_tracking_server()
    with cloned(address) as (workspace, lock):
        remote = Remote.of(workspace)
        pull(workspace, remote, force=True)
        pins = _pins(workspace, job)
        with tentatively(workspace, pins):
            data = f"{sha256(workspace.listing)} {sha256(workspace.labels)}"
        # Data on which a run stopped is new again after any commit, as that may be the fix.
        head, memory = commits.git(workspace.root, "rev-parse", "HEAD"), memory_of(deployment.id)
        if job.on_new_data and Variable.get(memory) in (data, f"{data} {head}"):
            return Completed(name="Unchanged", message="There is no new data.")
        outcome, stop = Outcome(), None
        with prepare(workspace, lock, job.stages, job.settings, pins) as session:
            try:
                run_tracked(session, outcome, by)
            except (UserError, StageCrashedError) as error:
                if may_pass(error):
                    raise
                stop = error  # the finished stages are kept, and a reviewer can pull them
        push(workspace, remote, held_here(History.read(workspace)))
        title = f"{'Stop' if stop else 'Finish'} the scheduled run {flow_run.name}"
        head = commits.commit(workspace, f"{title}\n\nStarted by {by}.")
        commits.push_commits(workspace, address.branch)
        withheld = _sum_up(workspace, outcome, head, stop)
        Variable.set(memory, f"{data} {head}" if stop else data, overwrite=True)
    if stop:
        return Failed(message=str(stop))
    if withheld:
        return Completed(name=WITHHELD, message="The privacy audit did not pass.")
    return Completed(message=f"Pushed as {head[:12]}.")


def _tidy(address: Address) -> None:
    """Close the tasks of dead runs, and drop the overdue runs whose work this one will do."""
    ended = {"tags": {"all_": [tag_of(address.id)]}, "id": {"not_any_": [flow_run.id]}}
    with get_client(sync_client=True) as client:
        for task in client.read_task_runs(
            flow_run_filter=FlowRunFilter.model_validate(ended),
            task_run_filter=TaskRunFilter.model_validate(
                {"state": {"type": {"any_": ["RUNNING"]}}}
            ),
        ):
            client.set_task_run_state(task.id, Crashed(message="Its process died."), force=True)
        due = {"before_": datetime.now(UTC)}
        for run in runs_in(
            client, ["SCHEDULED"], deployment_id={"any_": [deployment.id]}, expected_start_time=due
        ):
            if run.auto_scheduled:
                skipped: State[Any] = Cancelled(
                    name="Skipped", message=f"{flow_run.name} does its work."
                )
                with suppress(ObjectNotFound):  # the schedule has just been paused or replaced
                    client.set_flow_run_state(run.id, skipped)


def _starter(schedule: str, asker: str | None) -> str:
    """Say who started this run. Prefect does not know who pressed a button on its page."""
    with get_client(sync_client=True) as client:
        if client.read_flow_run(flow_run.id).auto_scheduled:
            return schedule
    return f"{asker or 'a user of Prefect'}, through {schedule}"


@flow(name=FLOW, persist_result=False)
def scheduled(address: Address, job: Job, schedule: str, asker: str | None = None) -> State[Any]:
    """Each attempt starts at the head of the branch. Finished stages come from DVC's cache."""
    _tidy(address)
    waits, by = list(job.retry_seconds), _starter(schedule, asker)
    while True:
        try:
            return _attempt(address, job, by)
        except (UserError, OSError, MlflowException) as error:
            cause = without_passwords(str(error))
            if not (waits and may_pass(error)):
                return Failed(message=cause)
            get_run_logger().warning("%s Trying again in %.0f s.", cause, waits[0])
        time.sleep(waits.pop(0))
