"""The MLflow store: the server that MLFLOW_TRACKING_URI names, or SQLite in the workspace."""

import logging
import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

from facewright.errors import UserError
from facewright.workspace.layout import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

TRACKING_VARIABLE = "MLFLOW_TRACKING_URI"
_LONGEST_CAUSE = 400
_PLACES = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "model_versions": "storage_location",
}


def _folder(workspace: Workspace) -> Path:
    return workspace.state / "mlflow"


def tracking_uri(workspace: Workspace) -> str:
    return os.environ.get(TRACKING_VARIABLE) or f"sqlite:///{_folder(workspace) / 'mlflow.db'}"


def artifact_root(workspace: Workspace) -> str | None:
    """Give the embedded store's artifact folder. A server chooses its own."""
    return None if os.environ.get(TRACKING_VARIABLE) else (_folder(workspace) / "files").as_uri()


def has_runs(workspace: Workspace) -> bool:
    return artifact_root(workspace) is None or (_folder(workspace) / "location").exists()


def connect(uri: str) -> "MlflowClient":
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # Or the end of every run on a server puts two lines on stdout, which belongs to --json.
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    return MlflowClient(uri, uri)


def without_passwords(message: str) -> str:
    """Put a server's complaint on one line, less any login within a URL."""
    return re.sub(r"//[^/\s]*@", "//", " ".join(message.split()))


def check_tracking_server() -> None:
    """Stop unless the store that the environment names, if any, answers."""
    if not (uri := os.environ.get(TRACKING_VARIABLE)):
        return
    from mlflow.exceptions import MlflowException

    try:
        # By itself MLflow would keep trying for minutes, in silence.
        with patch.dict(os.environ, MLFLOW_HTTP_REQUEST_MAX_RETRIES="1"):
            connect(uri).search_experiments(max_results=1)
    except MlflowException as error:
        cause = without_passwords(error.message)
        raise UserError(
            f"{TRACKING_VARIABLE}: MLflow cannot be used there. Start the server, or correct or "
            f"unset the variable. {cause[:_LONGEST_CAUSE]}"
        ) from error


def open_store(workspace: Workspace) -> "MlflowClient":
    """Connect, making the embedded store if need be."""
    root, folder = artifact_root(workspace), _folder(workspace)
    if root is None:
        return connect(tracking_uri(workspace))
    # The marker is written once the schema is whole, and says where the artifacts were then.
    marker = folder / "location"
    if not marker.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        client = connect(tracking_uri(workspace))
        client.search_experiments(max_results=1)  # the first request makes the schema
        marker.write_text(root)
        return client
    if (former := marker.read_text()) != root:
        _follow_move(folder / "mlflow.db", former, root)
        marker.write_text(root)
    return connect(tracking_uri(workspace))


def open_existing(workspace: Workspace | None, wanted: str) -> "MlflowClient":
    """Connect to the store in which to look `wanted` up, without making one."""
    check_tracking_server()
    if workspace and has_runs(workspace):
        return open_store(workspace)
    if uri := os.environ.get(TRACKING_VARIABLE):
        return connect(uri)
    start = "Start with `facewright run`" if workspace else "Work in a workspace's folder"
    raise UserError(
        f"{wanted}: there is no MLflow store to look in. {start}, or set {TRACKING_VARIABLE} "
        "to a server, or to sqlite:///WORKSPACE/.facewright/mlflow/mlflow.db."
    )


def _follow_move(database: Path, former: str, present: str) -> None:
    # MLflow stores absolute paths, so a copied workspace would write into the original.
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, column in _PLACES.items():
            statement = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
            connection.execute(statement, (former, present))
