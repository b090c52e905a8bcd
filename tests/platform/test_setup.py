"""What can be checked of the stack and of schedules with no server running."""

import errno
import re
import socket
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import UNAUTHENTICATED

from facewright.errors import UserError
from facewright.flows.scheduled import may_pass
from facewright.flows.stack import run_stack
from facewright.flows.stack_folder import PASSWORDS, StackFolder
from facewright.flows.timetable import Job, Timetable
from facewright.workspace.commits import OvertakenError
from facewright.workspace.lock import WorkspaceBusyError

COMPOSE = Path(__file__).parents[2] / "infra/compose.yaml"


def test_a_stack_has_private_passwords_of_its_own_and_keeps_them(tmp_path):
    one, other = StackFolder.open(tmp_path / "one"), StackFolder.open(tmp_path / "other")
    assert len({folder.values[name] for folder in (one, other) for name in PASSWORDS}) == 12
    assert StackFolder.open(one.path) == one
    assert {file.stat().st_mode & 0o777 for file in one.path.iterdir()} == {0o600}
    with pytest.raises(UserError, match="something other than a stack"):
        StackFolder.open(tmp_path)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        one.values["S3_PORT"] = str(taken.getsockname()[1])
        with pytest.raises(UserError, match="change S3_PORT"), run_stack(one, worker=False):
            pass
    file = one.path / "stack.env"
    file.write_text(file.read_text().replace(one.values["S3_SECRET"], ""))
    with pytest.raises(UserError, match="S3_SECRET is missing"):
        StackFolder.open(one.path)


def test_compose_takes_every_password_from_the_stack_and_publishes_on_loopback(tmp_path):
    required = set(re.findall(r"\$\{(\w+):\?", COMPOSE.read_text()))
    assert set(PASSWORDS) <= required <= StackFolder.open(tmp_path).values.keys()
    for name, service in yaml.safe_load(COMPOSE.read_text())["services"].items():
        assert service["init"]
        assert "healthcheck" in service or name == "prepare"
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        for variable, value in service["environment"].items():
            assert "${" in value or not re.search("PASSWORD|SECRET|AUTH|_KEY$", variable)


@pytest.mark.parametrize(
    ("cron", "every", "timezone", "expected"),
    [
        ("nightly", None, "UTC", "not a cron expression"),
        ("", None, "UTC", "not a cron expression"),
        ("0 2 * * *", None, "Mars/Olympus", "--timezone Mars/Olympus: unknown"),
        (None, "15", "UTC", "not a duration"),
        (None, "5s", "UTC", "too short"),
    ],
)
def test_a_wrong_timetable_is_refused(cron, every, timezone, expected):
    job = Job(stages=[], settings=[], retry_seconds=[])
    with pytest.raises(UserError, match=expected):
        Timetable("x", job, cron, every, timezone, "pool", None, timedelta()).prefect_schedule()


def refusal(cause):
    error = UserError("MLflow cannot be used there.")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "passing"),
    [
        (ConnectionError("S3 is away"), True),
        (OvertakenError(), True),
        (WorkspaceBusyError(), True),
        (OSError(errno.ENOSPC, "full"), True),
        (refusal(MlflowException("no connection")), True),
        (refusal(MlflowException("wrong password", UNAUTHENTICATED)), False),
        (PermissionError(errno.EACCES, "denied"), False),
        (UserError("A gate stopped the data."), False),
    ],
)
def test_only_a_fault_that_may_pass_is_tried_again(error, passing):
    assert may_pass(error) == passing
