"""`facewright schedule`."""

import re
import sys
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facewright.cli.output import AsJson, show
from facewright.cli.servers import DEFAULT_POOL, Pool
from facewright.cli.workspace import WITHHELD_EXIT_CODE, Folder
from facewright.errors import UserError
from facewright.workspace.layout import Workspace

if TYPE_CHECKING:
    from facewright.cli.results import Lines
    from facewright.flows.timetable import Job

_UNNAMED = "pipeline"
_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
_LOOK_EVERY = "15m"


def _check_job(workspace: Workspace, job: "Job") -> None:
    from facewright.workspace.graph import open_repo, plan
    from facewright.workspace.pinned import unpinned_settings

    remote = unpinned_settings(workspace).storage.remote
    if unpinned_settings(workspace, job.settings).storage.remote != remote:
        raise UserError("command line: storage.remote belongs in conf/config.yaml. Set it there.")
    if job.stages:
        with open_repo(workspace) as repo:
            plan(repo, job.stages)


def _listing(identifier: str) -> "tuple[list[dict[str, Any]], Lines]":
    from facewright.flows.schedules import list_schedules

    found, lines = list_schedules(identifier), []
    for one in found:
        lines.append((one.name, one.description))
        if last := one.last_run:
            lines.append(("", f"Last run: {last['name']}, {last['state']}. {last['message']}"))
        if not one.workers:
            lines.append(("", "No worker is online. Start one: facewright worker"))
    return [asdict(one) for one in found], lines or [("Schedules", "none")]


def schedule(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME] [KEY=VALUE]...",
            help="nightly, weekly or a name of your own, and settings for its runs.",
        ),
    ] = None,
    folder: Folder = Path(),
    cron: Annotated[str | None, typer.Option(help='Such as "0 2 * * *".')] = None,
    every: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 15m or 6h.")] = None,
    on_new_data: Annotated[
        bool, typer.Option("--on-new-data", help="Run only if the photos or labels have changed.")
    ] = False,
    until: Annotated[
        list[str] | None, typer.Option(metavar="STAGE", help="A stage to stop after.")
    ] = None,
    timezone: Annotated[str, typer.Option(help="For --cron.")] = "UTC",
    notify: Annotated[
        str | None, typer.Option(metavar="TYPE/NAME", help="A Prefect block to report failures to.")
    ] = None,
    dead_after: Annotated[
        str, typer.Option(metavar="TIME", help="The silence after which a run counts as crashed.")
    ] = "5m",
    retry_after: Annotated[
        str, typer.Option(metavar="TIMES", help="The waits between attempts in an outage.")
    ] = "30s,2m,10m",
    pool: Pool = DEFAULT_POOL,
    now: Annotated[bool, typer.Option("--now", help="Queue a run at once.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="The same, and wait for its end.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the run in progress.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Delete the schedule.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have a worker run the workspace on a timetable. With no arguments, list the schedules.

    \b
    Examples:
      facewright schedule nightly --notify slack-webhook/team
      facewright schedule fresh --on-new-data --until validate_clean rounds=1
      facewright schedule weekly --now
    """
    workspace = Workspace.open(folder)
    names = [argument for argument in arguments or [] if "=" not in argument]
    settings = [argument for argument in arguments or [] if "=" in argument]
    if len(names) > 1 or not all(map(_NAME.fullmatch, names)):
        raise UserError(
            f"{' '.join(names)}: give one name, of small letters, digits and hyphens. "
            "Stages go after --until."
        )
    now, completed = now or wait, True
    timed = cron is not None or every is not None or on_new_data
    defining = bool(timed or until or notify or settings)
    if (cancel and remove) or ((cancel or remove) and (defining or now)):
        raise UserError("--cancel and --remove take only the schedule's name.")
    if cron is not None and every is not None:
        raise UserError("Give --cron or --every, not both.")

    from facewright.flows.server import API_VARIABLE, check_prefect_server, require_variable

    require_variable(API_VARIABLE)
    check_prefect_server()
    from facewright.flows import schedules
    from facewright.flows.automations import HEARTBEAT_SECONDS, WITHHELD
    from facewright.flows.timetable import READY_MADE, Job, Timetable, duration
    from facewright.workspace.clones import Address
    from facewright.workspace.remote import workspace_id

    identifier, name = workspace_id(workspace), names[0] if names else _UNNAMED
    result: dict[str, Any] = {}
    lines: Lines = []
    if cancel:
        result["cancelled"] = schedules.cancel_runs(identifier, name if names else None)
        lines.append(("Cancelling", ", ".join(result["cancelled"]) or "no run is in progress"))
    elif remove:
        schedules.remove_schedule(identifier, name)
    elif defining or (names and not now):
        ready = READY_MADE.get(name, {"cron": None, "stages": [], "settings": []})
        if not (timed or ready["cron"]):
            raise UserError(f"{name}: say when, with --cron, --every or --on-new-data.")
        if cron is None and every is None:
            cron, every = (None, _LOOK_EVERY) if on_new_data else (ready["cron"], None)
        waits = [duration("--retry-after", x, timedelta()) for x in retry_after.split(",") if x]
        job = Job(
            stages=until or ready["stages"],
            settings=[*ready["settings"], *settings],
            on_new_data=on_new_data,
            retry_seconds=[wait.total_seconds() for wait in waits],
        )
        _check_job(workspace, job)
        silence = duration("--dead-after", dead_after, timedelta(seconds=1.5 * HEARTBEAT_SECONDS))
        timetable = Timetable(name, job, cron, every, timezone, pool, notify, silence)
        schedules.save_schedule(Address.of(workspace), timetable)
    if now:
        run = schedules.start_now(identifier, name)
        result["run"] = {"id": str(run.id), "name": run.name, "state": run.state_name}
        if wait:
            print(f"Waiting for a worker to finish {run.name}.", file=sys.stderr)
            completed, result["run"] = schedules.wait_for(run)
        lines.append((result["run"]["state"], run.name))
    result["schedules"], listed = _listing(identifier)
    show(as_json, result, lines + listed)
    if not completed:
        raise typer.Exit(1)
    if wait and result["run"]["state"] == WITHHELD:
        raise typer.Exit(WITHHELD_EXIT_CODE)
