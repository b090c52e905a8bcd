"""PostgreSQL, SeaweedFS, MLflow, Prefect and a worker, as plain processes on loopback."""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from facewright.errors import UserError
from facewright.flows.processes import tethered
from facewright.flows.server import LOOPBACK, free_port, wait_for_page
from facewright.flows.stack_folder import PORTS, USER, StackFolder

Processes = dict[str, "subprocess.Popen[str]"]

_SERVICE = (sys.executable, "-P", "-m", "facewright.flows.services")
_STOP_SECONDS = 20
# Without these keys, SeaweedFS's inner servers would hand out every object past the S3 login.
_SIGNING = [f"WEED_JWT_{x}SIGNING_{y}KEY" for x in ("", "FILER_") for y in ("", "READ_")]


def _program(name: str, package: str) -> str:
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if found := shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *debian])):
        return found
    raise UserError(f"{name}: not on PATH. Install {package}, such as conda-forge's.")


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{folder}: this stack is running already.") from None
        yield
    finally:
        os.close(descriptor)


def _check(folder: StackFolder) -> None:
    if not (find_spec("psycopg") and find_spec("flask_wtf")):
        raise UserError(
            'The stack needs further packages. In the checkout: pip install ".[servers]"'
        )
    for name in PORTS:
        if free_port(port := int(folder.port(name))) != port:
            raise UserError(
                f"Port {port} is taken. Free it, or change {name}_PORT in {folder.path}/stack.env."
            )


def _database_owner(folder: StackFolder) -> dict[str, Any]:
    """Give Popen's options for PostgreSQL, which must not run as root."""
    home = folder.path / "postgres"
    home.mkdir(mode=0o700, exist_ok=True)
    if os.geteuid():
        return {}
    if closed := [parent for parent in home.parents if not parent.stat().st_mode & 0o001]:
        raise UserError(
            f"{closed[0]}: closed to the user `nobody`, as whom root runs PostgreSQL. "
            "Start the stack as an ordinary user, or in a folder such as /srv/facewright."
        )
    user = pwd.getpwnam("nobody")
    os.chown(home, user.pw_uid, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _postgres(folder: StackFolder, owner: dict[str, Any]) -> list[str]:
    """Make the cluster if there is none, and give the command that serves it."""
    home = folder.path / "postgres"
    if not (home / "data").exists():
        shutil.rmtree(home / "new", ignore_errors=True)
        (home / "password").write_text(folder.values["POSTGRES_PASSWORD"])
        (home / "password").chmod(0o644)  # within a closed folder
        command = [_program("initdb", "postgresql"), "new", "-U", USER, "--pwfile=password"]
        command += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        made = subprocess.run(command, cwd=home, capture_output=True, text=True, **owner)
        (home / "password").unlink()
        if made.returncode:
            raise UserError(f"{home}: PostgreSQL could not be set up: {made.stderr.strip()}")
        (home / "new").rename(home / "data")
    # No other stack runs here, so this is left from a kill. Its process id may be in use again.
    (home / "data" / "postmaster.pid").unlink(missing_ok=True)
    address = ["-h", LOOPBACK, "-p", folder.port("POSTGRES"), "-k", ""]
    return [_program("postgres", "postgresql"), "-D", "data", *address]


def _seaweed(folder: StackFolder) -> list[str]:
    command = [_program("weed", "seaweedfs"), "server", "-dir=.", "-s3", f"-ip={LOOPBACK}"]
    command += [f"-ip.bind={LOOPBACK}", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-volume.max=0", "-master.volumeSizeLimitMB=1024", "-volume.preStopSeconds=0"]
    for part in ("s3", "master", "volume", "filer"):
        command += [f"-{part}.port={folder.port(part.upper())}"]
        command += [f"-{part}.port.grpc={folder.port(f'{part.upper()}_GRPC')}"]
    return command


def _stop(process: "subprocess.Popen[str]") -> None:
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)


@contextmanager
def run_stack(folder: StackFolder, worker: bool) -> Iterator[Processes]:
    """Start the services, yield once they answer, and stop them in the opposite order."""
    values, logs, running = folder.values, folder.path / "logs", Processes()
    logs.mkdir(mode=0o700, exist_ok=True)
    foreign = ("AWS_", "MLFLOW_TRACKING_", "PREFECT_API_", "PG")
    plain = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    database = {"PGHOST": LOOPBACK, "PGPORT": folder.port("POSTGRES"), "PGUSER": USER}
    database["PGPASSWORD"] = values["POSTGRES_PASSWORD"]
    s3, client = folder.s3_environment(), folder.client_environment()
    with _alone_in(folder.path), ExitStack() as stack:
        _check(folder)

        def start(name: str, command: Sequence[str], given: dict[str, str], **options: Any) -> None:
            (folder.path / name).mkdir(mode=0o700, exist_ok=True)
            log = stack.enter_context((logs / f"{name}.log").open("a"))
            options |= {"cwd": folder.path / name, "env": plain | given, "umask": 0o077}
            running[name] = stack.enter_context(
                tethered(command, stdout=log, stderr=log, **options)
            )
            stack.callback(_stop, running[name])

        start("s3", _seaweed(folder), s3 | dict.fromkeys(_SIGNING, values["S3_SIGNING_KEY"]))
        owner = _database_owner(folder)
        start("postgres", _postgres(folder, owner), {}, **owner)
        start("prepare", [*_SERVICE, "prepare"], s3 | database)
        if running.pop("prepare").wait():
            raise UserError(f"PostgreSQL or SeaweedFS did not start. See {logs}.")
        mlflow = {
            "MLFLOW_AUTH_ADMIN_PASSWORD": values["MLFLOW_PASSWORD"],
            "MLFLOW_FLASK_SERVER_SECRET_KEY": values["MLFLOW_SESSION_KEY"],
        }
        prefect = {
            "PREFECT_HOME": str(folder.path / "prefect"),
            "PREFECT_UI_URL": folder.url("PREFECT"),
            "PREFECT_SERVER_API_AUTH_STRING": client["PREFECT_API_AUTH_STRING"],
        }
        for name, given in (("mlflow", s3 | mlflow), ("prefect", prefect)):
            start(name, [*_SERVICE, name, LOOPBACK, folder.port(name.upper())], database | given)
        for name, page in (("mlflow", "/health"), ("prefect", "/api/health")):
            wait_for_page(running[name], folder.url(name.upper()) + page, logs / f"{name}.log")
        if worker:
            start("worker", [sys.executable, "-P", "-m", "facewright", "worker"], client)
        yield running
