"""`python -m facewright.flows.services NAME [HOST PORT]`: one service of the stack.

`facewright stack` and infra/compose.yaml both start these. Addresses and passwords come from the
environment, where other users cannot read them.
"""

import os
import sys
import time
from pathlib import Path
from typing import NoReturn

BUCKET = "facewright"
_DATABASES = ("mlflow", "mlflow_auth", "prefect")
_START_SECONDS = 120


def become(module: str, *arguments: str, **environment: str) -> NoReturn:
    """Replace this process by a library's command, which inherits the telemetry opt-outs."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    os.execve(sys.executable, command, environment | os.environ)


def prepare() -> None:
    """Make the databases and the bucket, unless they are there."""
    import psycopg

    from facewright.sources.s3 import client_of

    with psycopg.connect(dbname="postgres", autocommit=True) as server:
        present = {name for (name,) in server.execute("SELECT datname FROM pg_database")}
        for name in set(_DATABASES) - present:
            server.execute(f"CREATE DATABASE {name}")
    s3 = client_of(os.getpid())
    if BUCKET not in {bucket["Name"] for bucket in s3.list_buckets()["Buckets"]}:
        s3.create_bucket(Bucket=BUCKET)


def prepare_once_up() -> None:
    """Both servers open their ports some seconds before they can be used."""
    import psycopg
    from botocore.exceptions import BotoCoreError, ClientError

    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            return prepare()
        except (psycopg.OperationalError, BotoCoreError, ClientError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def mlflow(host: str, port: str) -> NoReturn:
    become(
        *("mlflow", "server", "--host", host, "--port", port, "--app-name", "basic-auth"),
        *("--backend-store-uri", "postgresql+psycopg:///mlflow"),
        *("--artifacts-destination", f"s3://{BUCKET}/mlflow"),
        MLFLOW_WORKERS="1",
        MLFLOW_AUTH_CONFIG_PATH=str(Path(__file__).with_name("mlflow_auth.ini")),
        # Its job runner, which nothing here uses, takes 2 GB.
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )


def prefect(host: str, port: str) -> NoReturn:
    become(
        *("prefect", "server", "start", "--host", host, "--port", port, "--analytics-off"),
        PREFECT_SERVER_DATABASE_CONNECTION_URL="postgresql+asyncpg:///prefect",
        PREFECT_SERVER_UI_API_URL="/api",
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        PREFECT_UI_STATIC_DIRECTORY=str(Path(os.environ["PREFECT_HOME"], "ui")),
    )


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare_once_up()
    else:
        {"mlflow": mlflow, "prefect": prefect}[sys.argv[1]](*sys.argv[2:])
