"""The Prefect API for a run: the one that PREFECT_API_URL names, or one in the workspace."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from facewright.errors import UserError
from facewright.flows.processes import tethered
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import TRACKING_VARIABLE, without_passwords

API_VARIABLE = "PREFECT_API_URL"
LOOPBACK = "127.0.0.1"
_START_SECONDS = 300


def prefect_home(workspace: Workspace) -> Path:
    return workspace.state / "prefect"


def embedded_environment(workspace: Workspace, port: int) -> dict[str, str]:
    """Give the settings of a Prefect server, and its clients, that keep to the workspace."""
    home, origin = prefect_home(workspace), f"http://{LOOPBACK}:{port}"
    return {
        "PREFECT_HOME": str(home),
        API_VARIABLE: f"{origin}/api",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "no_proxy": ",".join(filter(None, [LOOPBACK, os.environ.get("no_proxy")])),
    }


def fetch(url: str, seconds: float) -> None:
    """Request a page on this machine, past any proxy."""
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=seconds).close()


def free_port(preferred: int) -> int:
    for port in (preferred, 0):
        with suppress(OSError), socket.create_server((LOOPBACK, port)) as listener:
            return int(listener.getsockname()[1])
    raise UserError(f"No port is free on {LOOPBACK}.")


def wait_for_page(process: "subprocess.Popen[str]", health: str, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return fetch(health, 5)
        except OSError:
            time.sleep(0.2)
    raise UserError(f"The server for {health} did not start. See {log}.")


@dataclass(frozen=True)
class EmbeddedServer:
    url: str
    home: Path

    def wait(self) -> None:
        """Block until the server answers."""
        try:
            fetch(f"{self.url}/health", _START_SECONDS)
        except OSError as error:
            raise UserError(
                f"Prefect's server did not start ({error}). See {self.home / 'server.log'}."
            ) from error
        (self.home / "ready").touch()


def reset_if_half_made(home: Path) -> None:
    """Start afresh if the first start was cut off, which leaves a schema beyond repair."""
    if not (home / "ready").exists():
        shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True, exist_ok=True)


def check_prefect_server() -> None:
    from prefect import get_client
    from prefect.exceptions import PrefectHTTPStatusError

    try:
        with get_client(sync_client=True) as client:
            client.raise_for_api_version_mismatch()
            client.read_flows(limit=1)  # the version is told without a login
    except (RuntimeError, PrefectHTTPStatusError) as error:
        raise UserError(
            f"{API_VARIABLE}: Prefect cannot be used there. Start the server, or correct or unset "
            "the variable, which usually ends in /api, and check PREFECT_API_AUTH_STRING. "
            + without_passwords(str(error).splitlines()[0])
        ) from error


def require_variable(name: str) -> None:
    if not os.environ.get(name):
        raise UserError(
            f"{name}: not set, and schedules need shared servers. Name yours, or start them with "
            "`facewright stack` and source its client.env."
        )


def require_servers() -> None:
    """Stop unless both servers are named. A worker's embedded registry would be seen by nobody."""
    require_variable(API_VARIABLE)
    require_variable(TRACKING_VARIABLE)


@contextmanager
def prefect_api(workspace: Workspace) -> Iterator[EmbeddedServer | None]:
    """Point this process at a Prefect API, which may not be up yet. Enter before its import."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if os.environ.get(API_VARIABLE):
        check_prefect_server()
        yield None
        return
    home = prefect_home(workspace)
    reset_if_half_made(home)
    # The port is bound here, so no other program can take it, and early requests queue up.
    listener = socket.create_server((LOOPBACK, 0))
    os.environ.update(embedded_environment(workspace, listener.getsockname()[1]))
    command = [sys.executable, "-P", "-m", "facewright.flows.api", str(listener.fileno())]
    with (
        (home / "server.log").open("w") as log,
        tethered(command, pass_fds=[listener.fileno()], stdout=log, stderr=log) as process,
    ):
        listener.close()
        try:
            yield EmbeddedServer(os.environ[API_VARIABLE], home)
        finally:
            del os.environ[API_VARIABLE]
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
