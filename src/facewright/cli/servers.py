"""Commands that start and check shared servers."""

import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from facewright.cli.output import AsJson, short, show, workspace_at
from facewright.errors import UserError
from facewright.workspace.layout import Workspace

Pool = Annotated[str, typer.Option(metavar="NAME", help="Prefect's work pool.")]
DEFAULT_POOL = "facewright"


def stack(
    path: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("facewright-stack"),
    with_worker: Annotated[
        bool, typer.Option("--worker/--no-worker", help="Start a worker.")
    ] = True,
    start: Annotated[bool, typer.Option(help="Or only write the passwords, for Compose.")] = True,
    as_json: AsJson = False,
) -> None:
    """Serve PostgreSQL, S3, MLflow, Prefect and a worker, on this machine only, until Ctrl-C.

    \b
    Example:
      facewright stack &
      source facewright-stack/client.env
    """
    from facewright.flows.services import BUCKET
    from facewright.flows.stack import run_stack
    from facewright.flows.stack_folder import USER, StackFolder

    folder = StackFolder.open(path)
    result = {name: folder.url(name.upper()) for name in ("mlflow", "prefect", "s3")}
    result |= {"remote": f"s3://{BUCKET}/data", "environment": str(folder.client_file)}
    lines = [
        ("MLflow", result["mlflow"]),
        ("Prefect", result["prefect"]),
        ("Log in", f"as {USER}, with the passwords in {short(folder.client_file)}"),
        (
            "Use it",
            f"source {short(folder.client_file)}, and set storage.remote={result['remote']}",
        ),
    ]
    if not start:
        return show(as_json, result, lines)
    print("Starting the servers.", file=sys.stderr)
    # A script's `&` ignores SIGINT. The servers would inherit that, and are stopped with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt), run_stack(folder, with_worker) as running:
        show(as_json, result, [*lines, ("Stop", "Ctrl-C")])
        while not (ended := [name for name, x in running.items() if x.poll() is not None]):
            time.sleep(0.5)
        raise UserError(f"The {ended[0]} service ended. See {folder.path}/logs/{ended[0]}.log.")
    return None


def worker(
    pool: Pool = DEFAULT_POOL,
    limit: Annotated[int, typer.Option(min=1, help="The most runs at once.")] = 1,
    healthcheck: Annotated[bool, typer.Option(help="Serve /health on 127.0.0.1:8080.")] = False,
    as_json: AsJson = False,
) -> None:
    """Carry out scheduled runs, until Ctrl-C.

    \b
    Example:
      facewright worker --limit 2
    """
    from facewright.flows.server import LOOPBACK, check_prefect_server, require_servers
    from facewright.flows.services import become
    from facewright.workspace.clones import clones_folder

    require_servers()
    check_prefect_server()
    lines = [("Pool", pool), ("Workspaces", str(clones_folder()))]
    show(as_json, {"pool": pool, "workspaces": str(clones_folder())}, lines)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    become(
        *("prefect", "worker", "start", "--type=process", f"--pool={pool}", f"--limit={limit}"),
        *("--install-policy=never", *["--with-healthcheck"] * healthcheck),
        PREFECT_WORKER_WEBSERVER_HOST=LOOPBACK,
    )


def doctor(
    folder: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="The workspace.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the device, the disk, the servers, the remote and the inputs before a run.

    \b
    Example:
      facewright doctor -C ws
    """
    from facewright.flows.doctor import examine

    found = examine(Workspace.open(folder) if folder else workspace_at(Path()))
    healthy = all(finding.result != "failed" for finding in found.values())
    result = {"ok": healthy, "checks": {name: asdict(finding) for name, finding in found.items()}}
    show(as_json, result, [(f"{name:8}{x.result}", x.text) for name, x in found.items()])
    if not healthy:
        raise typer.Exit(1)
