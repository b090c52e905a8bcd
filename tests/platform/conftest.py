"""One stack, started as the engineer's guide says, serves every test here that needs servers."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import boto3
import httpx
import psutil
import pytest
from botocore.config import Config

from facewright.flows.processes import tethered
from facewright.flows.stack_folder import PASSWORDS, PORTS, StackFolder
from facewright.models.cache import cache_root

GUIDE = Path(__file__).parents[2] / "docs/engineer.md"
WEB = httpx.Client(trust_env=False, timeout=60, limits=httpx.Limits(keepalive_expiry=3))


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.5)
    return found


@dataclass
class Stack:
    home: Path
    process: psutil.Process
    folder: StackFolder
    environment: dict
    """A client's, with the logins."""
    wait_until = staticmethod(wait_until)

    @property
    def passwords(self):
        return [self.folder.values[name] for name in PASSWORDS]

    def call(self, *arguments, **variables):
        command, environment = ["facewright", *map(str, arguments)], self.environment | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)

    def json(self, *arguments, **variables):
        done = self.call(*arguments, "--json", **variables)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def prefect(self, path, method="POST", **body):
        login = tuple(self.environment["PREFECT_API_AUTH_STRING"].split(":"))
        url = f"{self.environment['PREFECT_API_URL']}/{path}"
        sent = body if method in ("POST", "PATCH") else None
        answer = WEB.request(method, url, json=sent, auth=login)
        return answer.raise_for_status().json() if answer.content else None

    def mlflow(self, path, **body):
        login = ("admin", self.environment["MLFLOW_TRACKING_PASSWORD"])
        url = f"{self.environment['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/{path}"
        answer = WEB.post(url, json=body, auth=login)
        return answer.raise_for_status().json()

    def mlflow_runs(self, query=""):
        experiments = self.mlflow("experiments/search", max_results=100)["experiments"]
        ids = [experiment["experiment_id"] for experiment in experiments]
        return self.mlflow("runs/search", experiment_ids=ids, filter=query).get("runs", [])

    def state_of(self, run):
        return self.prefect(f"flow_runs/{run}", "GET")["state"]

    def ending(self, run, seconds=600):
        final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        wait_until(lambda: self.state_of(run)["type"] in final, seconds)
        return self.state_of(run)

    def s3(self):
        login = {
            "aws_access_key_id": "admin",
            "aws_secret_access_key": self.folder.values["S3_SECRET"],
        }
        direct = Config(proxies={}, region_name="us-east-1")
        return boto3.client("s3", endpoint_url=self.folder.url("S3"), config=direct, **login)


def alive_with(home):
    """List the processes that descend from a test's, even if their parent has gone."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("PREFECT_HOME", "").startswith(str(home)):
                found.append(process)
    return found


@pytest.fixture(scope="session")
def guide():
    return re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)


@pytest.fixture(scope="session")
def stack(guide, offline_pack):
    if not (
        shutil.which("weed") and (shutil.which("initdb") or Path("/usr/lib/postgresql").exists())
    ):
        pytest.skip("needs SeaweedFS's `weed` and PostgreSQL")
    # Not among pytest's folders, which are closed to the user that PostgreSQL runs as.
    with tempfile.TemporaryDirectory(prefix="facewright-", dir="/tmp") as scratch:
        home = Path(scratch)
        home.chmod(0o711)
        (home / "cache").mkdir()
        (home / "cache/models").symlink_to(cache_root() / "models")
        foreign = ("AWS_", "MLFLOW_TRACKING", "PREFECT_API")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(foreign)} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "FACEWRIGHT_CACHE": str(home / "cache"),
            "PREFECT_HOME": str(home / "prefect"),
            "PREFECT_WORKER_QUERY_SECONDS": "1",
        }
        # Other tests, and the developer, may be about to take the usual ports.
        with patch.dict(PORTS, dict.fromkeys(PORTS, 0)):
            folder = StackFolder.open(home / "facewright-stack")
        # With SIGINT ignored, as it is for whatever a script starts with `&`.
        command = ["sh", "-c", f"trap '' INT; exec {guide[0]}"]
        with tethered(command, cwd=home, env=environment, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline(), "the stack did not start"
            running = psutil.Process(process.pid)
            yield Stack(home, running, folder, environment | folder.client_environment())
            process.terminate()
            assert process.wait(300) == 0
        wait_until(lambda: not alive_with(home), 60)
