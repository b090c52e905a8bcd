"""Scheduled runs of one cheap stage, which the tests can hold up for as long as they like."""

import getpass
import json
import shutil
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest
import yaml

from facewright.flows.processes import tethered
from facewright.workspace.commits import git
from facewright.workspace.create import create_workspace

pytestmark = pytest.mark.slow

NAP = ("--until", "own/dvc.yaml:nap")
NEVER = ("--cron", "0 0 29 2 *")
NAME = "Somebody Private"


@dataclass
class Shared:
    stack: object
    root: Path
    origin: Path
    marks: Path

    def schedule(self, *arguments):
        return self.stack.json("schedule", "-C", self.root, *arguments)

    def define(self, *arguments):
        (listed,) = self.schedule("job", *NAP, *NEVER, *arguments)["schedules"]
        return self.stack.prefect(f"deployments/name/{listed['deployment']}", "GET")["id"]

    def queue(self, deployment):
        return self.stack.prefect(f"deployments/{deployment}/create_flow_run")["id"]

    def hold(self, deployment):
        """Start a run, and give it with its stage's process once that is waiting."""
        (self.marks / "hold").touch()
        (self.marks / "pid").write_text("")
        run = self.queue(deployment)
        return run, psutil.Process(int(self.stack.wait_until((self.marks / "pid").read_text)))

    def release(self):
        (self.marks / "hold").unlink(missing_ok=True)

    def log(self, run):
        lines = self.stack.prefect("logs/filter", logs={"flow_run_id": {"any_": [run]}})
        return "\n".join(line["message"] for line in lines)

    def commits(self):
        return git(self.origin, "log", "--all", "--format=%s").splitlines()


@pytest.fixture(scope="module")
def shared(stack, orl_source, tmp_path_factory):
    home = tmp_path_factory.mktemp("schedules")
    root = home / "ws"
    for number, person in enumerate(sorted(orl_source.iterdir())[:12]):
        shutil.copytree(person, root / "photos" / f"{NAME} {number}")
    (root / f"{NAME}.csv").write_text(f"name,gender\n{NAME} 0,female\n")
    settings = ["storage.remote=s3://facewright/data", f"attributes.sheets=[{NAME}.csv]"]
    create_workspace(root, root / "photos", "offline", ["profile=tiny", *settings])
    command = f"echo $$ > {home}/pid; while [ -e {home}/hold ]; do sleep 0.2; done; date > made"
    (root / "own").mkdir()
    stage = {"cmd": command, "always_changed": True, "outs": ["made"]}
    (root / "own/dvc.yaml").write_text(yaml.safe_dump({"stages": {"nap": stage}}))
    git(home, "init", "--bare", "ws.git")
    git(root, "remote", "add", "origin", "../ws.git")
    stack.json("push", "-C", root, "--commit", "First")
    return Shared(stack, root, home / "ws.git", home)


@pytest.fixture(autouse=True)
def released(shared):
    """Keep a test that fails from blocking the queue for the rest."""
    yield
    shared.release()


@pytest.fixture(scope="module")
def notices(stack):
    """What the block custom-webhook/team has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kind = stack.prefect("block_types/slug/custom-webhook", "GET")["id"]
        schemas = stack.prefect(
            "block_schemas/filter", block_schemas={"block_type_id": {"any_": [kind]}}
        )
        url = f"http://127.0.0.1:{server.server_port}"
        data = {
            "name": "team",
            "url": url,
            "json_data": {"subject": "{{subject}}", "body": "{{body}}"},
        }
        block = {"block_type_id": kind, "block_schema_id": schemas[0]["id"], "data": data}
        made = stack.prefect("block_documents/", name="team", **block)
        yield received
        server.shutdown()
        stack.prefect(f"block_documents/{made['id']}", "DELETE")


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_runs_take_turns_give_way_to_a_push_and_wait_for_new_data(stack, shared):
    deployment = shared.define("--on-new-data", "--retry-after", "0s")
    first, _ = shared.hold(deployment)
    second = shared.queue(deployment)
    with (shared.root / "conf/config.yaml").open("a") as config:
        config.write("rounds: 1\n")
    stack.json("push", "-C", shared.root, "--commit", "Meanwhile")
    assert stack.state_of(second)["type"] == "SCHEDULED"
    queue = stack.prefect(f"flow_runs/{second}", "GET")["work_queue_name"]
    # What a second worker would be offered.
    assert not stack.prefect(
        "work_pools/facewright/get_scheduled_flow_runs", work_queue_names=[queue]
    )
    shared.release()

    assert stack.ending(first)["name"] == "Completed"
    assert "the origin has newer commits" in shared.log(first)
    assert stack.ending(second)["name"] == "Unchanged"
    assert shared.commits()[1:] == ["Meanwhile", "First"]
    git(shared.root, "pull")
    assert yaml.safe_load((shared.root / "params.yaml").read_text())["rounds"] == 1
    asked = f"a user of Prefect, through the schedule job, made by {getpass.getuser()}"
    records = [json.loads(file.read_text()) for file in shared.root.glob("history/*.json")]
    assert [record["by"] for record in records] == [asked, asked]

    # New data, on a mount that is away when the run starts.
    shared.define("--on-new-data", "--retry-after", "3s," * 200)
    photos = shared.root / "photos"
    (photos / f"{NAME} 0/0.png").unlink()
    photos.rename(shared.marks / "away")
    third = shared.queue(deployment)
    stack.wait_until(lambda: "cannot reach a source" in shared.log(third))
    (shared.marks / "away").rename(photos)
    assert stack.ending(third)["name"] == "Completed"
    assert len(shared.commits()) == 4


def test_a_mistake_is_not_retried_and_is_reported_without_a_name(stack, shared, notices):
    deployment = shared.define("--notify", "custom-webhook/team")
    sheet = shared.root / f"{NAME}.csv"
    sound = sheet.read_text()
    sheet.write_text("")
    try:
        state = stack.ending(run := shared.queue(deployment))
    finally:
        sheet.write_text(sound)
    assert state["name"] == "Failed"
    assert NAME in Path(state["message"].split(" as does ")[1].split(" on ")[0]).read_text()
    (notice,) = stack.wait_until(lambda: [x for x in notices if run in x["body"]])
    assert notice["subject"] == "Facewright's schedule job: Failed"
    assert "Trying again" not in shared.log(run)
    assert NAME not in f"{state} {notice} {shared.log(run)}"


def test_a_dead_workers_run_is_marked_crashed_and_the_next_can_be_cancelled(stack, shared, notices):
    deployment = shared.define("--pool=doomed", "--dead-after=45s", "--notify=custom-webhook/team")
    command, before = ["facewright", "worker", "--pool=doomed"], shared.commits()
    elsewhere = stack.environment | {"FACEWRIGHT_CACHE": str(shared.marks / "cache")}
    shutil.copytree(stack.home / "cache", shared.marks / "cache", True, lambda *_: ["workspaces"])
    with tethered(command, env=elsewhere, stdout=subprocess.DEVNULL) as started:
        worker = psutil.Process(started.pid)
        try:
            dead, _ = shared.hold(deployment)
        finally:
            for process in [worker, *worker.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    assert "No sign of life" in stack.ending(dead)["message"]
    assert stack.wait_until(lambda: [x for x in notices if dead in x["body"]])

    run, stage = shared.hold(shared.define())
    assert len(shared.schedule("--cancel")["cancelled"]) == 1
    assert stack.ending(run)["name"] == "Cancelled"
    stack.wait_until(lambda: is_gone(stage), 60)
    assert shared.commits() == before
    assert not stack.mlflow_runs("attributes.status = 'RUNNING'")
    (tracked,) = stack.mlflow_runs(f"tags.`prefect.flow_run_id` = '{run}'")
    (record,) = stack.home.glob(f"cache/workspaces/*/history/{tracked['info']['run_id']}.json")
    assert tracked["info"]["status"] == "KILLED"
    assert json.loads(record.read_text())["outcome"] == "cancelled"
    tasks = stack.prefect("task_runs/filter", flow_runs={"id": {"any_": [dead]}})
    assert [task["state_name"] for task in tasks] == ["Crashed"]

    assert shared.schedule("job", "--remove")["schedules"] == []
    assert not [x for x in stack.prefect("automations/filter") if x["name"].startswith("job:")]
