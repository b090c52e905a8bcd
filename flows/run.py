"""`facewright run`, from taking the workspace to letting it go."""

from typing import TYPE_CHECKING

from facewright.flows.server import prefect_api
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked
from facewright.workspace.mlflow_store import check_tracking_server

if TYPE_CHECKING:
    from facewright.flows.pipeline import Outcome


def run_workspace(workspace: Workspace, targets: list[str], overrides: list[str]) -> "Outcome":
    """Run the targets, or every stage, and whatever stale stages they need."""
    # The imports wait until the server and the launcher are starting on other cores.
    with locked(workspace) as lock, prefect_api(workspace) as server:
        check_tracking_server()
        from facewright.flows.session import prepare
        from facewright.workspace.preflight import make_pins

        pins = make_pins(workspace, overrides)
        with prepare(workspace, lock, targets, overrides, pins) as session:
            from facewright.flows.pipeline import close_abandoned_flows, run_flow

            if server:
                server.wait()
                close_abandoned_flows()
            return run_flow(session)
