"""The Prefect flow: one task for each stage of `dvc.yaml`."""

import getpass
import sys
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from prefect import flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import State
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run
from prefect.states import Completed, Crashed

from facewright.errors import UserError
from facewright.flows.promotion import Standing, settle_model
from facewright.flows.session import Session
from facewright.lineage.journal import recording
from facewright.lineage.parent import log_config, open_experiment
from facewright.lineage.tracking import Experiment, Run
from facewright.reports.products import PRODUCTS
from facewright.tasks.outcome import log_finished
from facewright.workspace.findings import load_findings
from facewright.workspace.graph import PlannedStage, open_repo, recorded_states

_RETRY_SECONDS = 2


@dataclass
class Outcome:
    stages: dict[str, Literal["ran", "cached"]] = field(default_factory=dict)
    mlflow_run: str = ""
    standing: Standing | None = None


def _may_pass(_task: Any, _run: Any, state: State[Any]) -> bool:
    return not isinstance(state.result(raise_on_failure=False), UserError)


def _say(line: str) -> None:
    get_run_logger().info("%s", line)
    print(line, file=sys.stderr, flush=True)


def _run_graph(session: Session, runs: Experiment, parent: Run, outcome: Outcome) -> None:
    workspace, width = session.workspace, max(len(stage.name) for stage in session.stages)
    with open_repo(workspace) as repo:
        recorded = recorded_states(repo)

    def bring_up_to_date(stage: PlannedStage, number: int) -> State[Any] | None:
        title = f"[{number:2}/{len(session.stages)}] {stage.name:{width}}"
        started = time.monotonic()
        if stage.may_run:
            runs.close_abandoned(but=parent.id)
            if session.launcher.run(stage.name, parent.id, _say):
                outcome.stages[stage.name] = "ran"
                _say(f"{title}  ran in {time.monotonic() - started:.1f} s")
                return None
            with open_repo(workspace) as repo:
                recorded.update(recorded_states(repo))
        findings = load_findings(workspace.metrics, [stage.name]).values()
        runs.log_cached(parent.id, recorded[stage.name], findings)
        outcome.stages[stage.name] = "cached"
        _say(f"{title}  cached")
        return Completed(name="Cached")

    states: dict[str, State[Any]] = {}
    for number, stage in enumerate(session.stages, start=1):
        step = task(
            name=stage.name,
            task_run_name=stage.name,
            description="; ".join(stage.changes),
            cache_policy=NO_CACHE,
            retries=session.settings.compute.retries,
            retry_delay_seconds=_RETRY_SECONDS,
            retry_condition_fn=_may_pass,
        )(lambda stage=stage, number=number: bring_up_to_date(stage, number))
        upstream = [states[name] for name in stage.upstream]
        states[stage.name] = step(wait_for=upstream, return_state=True)
        states[stage.name].result()


def run_tracked(session: Session, outcome: Outcome, by: str) -> None:
    """Run the stages as tasks of the present flow, then register the model and judge it."""
    runs = open_experiment(session.workspace, session.settings)
    runs.close_abandoned()
    tags = {"facewright.launcher": "flow", "prefect.flow_run_id": str(flow_run.id)}
    with (
        runs.closing(runs.create_run(flow_run.name, tags | {"mlflow.user": by})) as parent,
        recording(
            session.workspace,
            parent.id,
            name=flow_run.name,
            arguments=[*session.targets, *session.overrides],
            finished=outcome.stages,
            by=by,
        ),
    ):
        outcome.mlflow_run = parent.id
        log_config(parent, session.workspace)
        try:
            _run_graph(session, runs, parent, outcome)
        finally:
            session.launcher.close()
            runs.close_abandoned(but=parent.id)
            log_finished(parent, session.workspace, list(outcome.stages))
        if "train" in outcome.stages:
            outcome.standing = settle_model(
                runs, parent, session.workspace, session.settings, outcome.stages
            )


def _name_leftovers(session: Session, outcome: Outcome) -> None:
    due = {stage.name for stage in session.stages if stage.may_run} - outcome.stages.keys()
    older = [
        f"out/{product.folder}"
        for stage, product in PRODUCTS.items()
        if stage in due and (session.workspace.out / product.folder).exists()
    ]
    if older:
        print(f"Not reached, and still an earlier run's: {', '.join(older)}", file=sys.stderr)


def close_abandoned_flows() -> None:
    """Mark the runs in a workspace's own Prefect that never ended as crashed."""
    still_open = FlowRunFilter.model_validate({"state": {"type": {"any_": ["RUNNING", "PENDING"]}}})
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=still_open):
            client.set_flow_run_state(run.id, Crashed(message="Its process died."), force=True)


def run_flow(session: Session) -> Outcome:
    """Run the planned stages as a Prefect flow of their own."""
    outcome = Outcome()

    @flow(name="facewright", persist_result=False)
    def pipeline(workspace: str, stages: list[str], overrides: list[str]) -> None:
        run_tracked(session, outcome, getpass.getuser())

    try:
        pipeline(str(session.workspace.root), session.targets, session.overrides)
    except BaseException:
        _name_leftovers(session, outcome)
        raise
    finally:
        # Task states and logs travel in the background, and must arrive before the server stops.
        EventsWorker.drain_all()
        APILogWorker.drain_all()
    return outcome
