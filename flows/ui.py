"""MLflow's and Prefect's pages for a workspace, served on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from facewright.errors import UserError
from facewright.flows import server
from facewright.flows.processes import tethered
from facewright.workspace import mlflow_store as store
from facewright.workspace.layout import Workspace
from facewright.workspace.preflight import pinned_settings

_START_SECONDS = 120


def _free_port(preferred: int) -> int:
    for port in (preferred, 0):
        try:
            with socket.create_server((server.LOOPBACK, port)) as listener:
                return int(listener.getsockname()[1])
        except OSError:
            continue
    raise UserError(f"No port is free on {server.LOOPBACK}.")


def _wait(process: "subprocess.Popen[str]", health: str, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return server.fetch(health, 5)
        except OSError:
            time.sleep(0.2)
    raise UserError(f"The server for {health} did not start. See {log}.")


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
            mlflow = start("mlflow", arguments, _free_port(mlflow_port), environment)
        if own_prefect:
            port = _free_port(prefect_port)
            environment = server.embedded_environment(workspace, port)
            environment["PREFECT_UI_STATIC_DIRECTORY"] = str(home / "ui")
            environment["PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT"] = "false"
            prefect = start("prefect", ["start", "--no-services"], port, environment)
        for process, health, log in starting:
            _wait(process, health, log)
        page = f"/{found.experiment_id}/runs?workflowType=machine_learning" if found else ""
        yield {"mlflow": f"{mlflow}/#/experiments{page}", "prefect": f"{prefect}/runs"}
