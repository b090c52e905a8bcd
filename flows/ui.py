"""MLflow's and Prefect's pages for a workspace, served on loopback."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from facewright.errors import UserError
from facewright.flows import server
from facewright.flows.processes import tethered
from facewright.workspace import mlflow_store as store
from facewright.workspace.layout import Workspace
from facewright.workspace.pinned import pinned_settings


@contextmanager
def serve_pages(
    workspace: Workspace, mlflow_port: int, prefect_port: int
) -> Iterator[dict[str, str]]:
    """Start whichever of the two is not a server already, and yield their addresses."""
    home = server.prefect_home(workspace)
    own_prefect = not os.environ.get(server.API_VARIABLE)
    if not store.has_runs(workspace) or (own_prefect and not (home / "ready").exists()):
        raise UserError(f"{workspace.root}: no runs to show yet. Start with: facewright run")
    store.check_tracking_server()
    experiment = pinned_settings(workspace).storage.experiment
    found = store.open_store(workspace).get_experiment_by_name(experiment)
    mlflow = store.tracking_uri(workspace)
    prefect = os.environ.get(server.API_VARIABLE, "").removesuffix("/api")
    with ExitStack() as stack:
        starting = []

        def start(name: str, arguments: list[str], port: int, environment: dict[str, str]) -> str:
            log = workspace.state / f"{name}-ui.log"
            command = [sys.executable, "-P", "-m", name, "server", *arguments]
            address = ["--host", server.LOOPBACK, "--port", str(port)]
            output = stack.enter_context(log.open("w"))
            process = stack.enter_context(
                tethered(
                    command + address, env=os.environ | environment, stdout=output, stderr=output
                )
            )
            url = f"http://{server.LOOPBACK}:{port}"
            starting.append(
                (process, url + ("/health" if name == "mlflow" else "/api/health"), log)
            )
            return url

        if not mlflow.startswith("http"):
            arguments = ["--backend-store-uri", mlflow, "--workers", "1", "--no-serve-artifacts"]
            if root := store.artifact_root(workspace):
                arguments += ["--default-artifact-root", root]
            # Its job runner, which nothing here uses, takes 2 GB.
            environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
            mlflow = start("mlflow", arguments, server.free_port(mlflow_port), environment)
        if own_prefect:
            port = server.free_port(prefect_port)
            environment = server.embedded_environment(workspace, port)
            environment["PREFECT_UI_STATIC_DIRECTORY"] = str(home / "ui")
            environment["PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT"] = "false"
            prefect = start("prefect", ["start", "--no-services"], port, environment)
        for process, health, log in starting:
            server.wait_for_page(process, health, log)
        page = f"/{found.experiment_id}/runs?workflowType=machine_learning" if found else ""
        yield {"mlflow": f"{mlflow}/#/experiments{page}", "prefect": f"{prefect}/runs"}
