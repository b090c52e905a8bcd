"""The engineer's guide on the demo's photos, with one run of every stage started by cron."""

import getpass
import json
import subprocess
from datetime import UTC, datetime

import httpx
import psutil
import pytest
import yaml

from facewright.demo.noise import plant_noise
from facewright.workspace.commits import git

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def followed(stack, guide):
    """Follow the guide up to its change of a setting. Give a shell for more, and the cron run."""
    _, share, schedule, *_ = guide
    said = []

    def shell(block):
        script = f"source facewright-stack/client.env\n{block}"
        bare = {
            k: v for k, v in stack.environment.items() if k not in stack.folder.client_environment()
        }
        command = ["bash", "-ec", script]
        done = subprocess.run(command, cwd=stack.home, env=bare, capture_output=True, text=True)
        said.append(done.stdout + done.stderr)
        assert done.returncode == 0, said[-1]

    plant_noise(stack.home / "photos")
    shell(share + schedule)
    # A sixth field counts seconds. Several runs fall due while the pool is paused.
    stack.prefect("work_pools/facewright", "PATCH", is_paused=True)
    often = ("weekly", "--cron=* * * * * */2")
    listed = stack.json("schedule", "-C", stack.home / "ws", *often)["schedules"]
    assert [one["name"] for one in listed] == ["nightly", "weekly"]
    weekly = {"name": {"any_": [listed[1]["deployment"].partition("/")[2]]}}

    def runs(**wanted):
        return stack.prefect("flow_runs/filter", deployments=weekly, flow_runs=wanted)

    stack.wait_until(lambda: runs(expected_start_time={"before_": f"{datetime.now(UTC)}"})[1:])
    stack.prefect("work_pools/facewright", "PATCH", is_paused=False)
    stack.wait_until(lambda: runs(state={"name": {"any_": ["Skipped"]}}))
    (run,) = runs(state={"type": {"any_": ["RUNNING"]}})
    assert run["auto_scheduled"]
    stack.prefect(f"deployments/{run['deployment_id']}/pause_deployment")
    state = stack.ending(run["id"], seconds=3000)
    assert state["type"] == "COMPLETED", state["message"]
    shell(guide[3] + guide[4])
    return shell, run["id"], said


def test_a_worker_runs_the_demo_on_cron_and_a_fresh_clone_reruns_nothing(stack, followed):
    _, run, _ = followed
    tasks = stack.prefect("task_runs/filter", flow_runs={"id": {"any_": [run]}})
    assert {task["state_name"] for task in tasks} == {"Completed"}
    (summary,) = stack.prefect("artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})
    assert "models:/facewright/1" in summary["data"]
    assert git(stack.home / "copy", "rev-parse", "HEAD~") in summary["data"]

    result = stack.json("run", "-C", stack.home / "copy")
    assert result["stages"] == {task["name"]: "cached" for task in tasks}
    assert result["registered_model"] == "models:/facewright/1"
    assert result["summary"]["inputs"] == len(list(stack.home.glob("photos/*/*")))


def test_each_record_names_who_started_its_run(stack, followed):
    shown = git(stack.home / "copy", "grep", "-h", '^ "by"', "HEAD", "--", "history")
    schedule = f"the schedule {{}}, made by {getpass.getuser()}".format
    assert {json.loads(f"{{{line.rstrip(',')}}}")["by"] for line in shown.splitlines()} == {
        schedule("weekly"),
        f"{getpass.getuser()}, through {schedule('nightly')}",
    }


def test_no_password_or_key_is_in_git_the_outputs_the_logs_or_the_servers(stack, followed):
    import psycopg

    texts = [text.encode() for text in followed[2]]
    texts += [git(stack.home / "faces.git", "log", "--all", "--patch").encode()]
    places = ("copy/out/**/*", "copy/metrics/*", "facewright-stack/logs/*")
    texts += [f.read_bytes() for place in places for f in stack.home.glob(place) if f.is_file()]
    login = {"host": "127.0.0.1", "port": stack.folder.port("POSTGRES"), "user": "admin"}
    for database in ("mlflow", "prefect"):
        with psycopg.connect(dbname=database, password=stack.passwords[0], **login) as server:
            tables = server.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
            for (table,) in tables.fetchall():
                texts += [x.encode() for (x,) in server.execute(f'SELECT t::text FROM "{table}" t')]
    s3 = stack.s3()
    artifacts = s3.get_paginator("list_objects_v2").paginate(Bucket="facewright", Prefix="mlflow/")
    keys = list(artifacts.search("Contents[].Key"))
    assert any(key.endswith("model/model.onnx") for key in keys)
    texts += [s3.get_object(Bucket="facewright", Key=key)["Body"].read() for key in keys]

    everything = b"\0".join(texts)
    config = yaml.safe_load((stack.home / "ws/conf/config.yaml").read_text())
    assert config["release"]["key_fingerprint"].encode() in everything
    key = (stack.home / "ws/.facewright/release.key").read_text().strip()
    assert not [secret for secret in [*stack.passwords, key] if secret.encode() in everything]


def test_a_changed_setting_reaches_the_origin(stack, guide, followed):
    (last,) = guide[5:]
    followed[0](last)
    branch = git(stack.home / "ws", "branch", "--show-current")
    assert "rounds: 1" in git(stack.home / "faces.git", "show", f"{branch}:conf/config.yaml")


def test_the_servers_listen_on_loopback_and_ask_for_a_login(stack):
    import psycopg

    family = {process.pid for process in stack.process.children(recursive=True)}
    ours = (connection for connection in psutil.net_connections() if connection.pid in family)
    listening = [connection for connection in ours if connection.status == psutil.CONN_LISTEN]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    pages = {
        "S3": "/facewright",
        "FILER": "/buckets/facewright/",
        "MLFLOW": "/api/2.0/mlflow/experiments/get?experiment_id=0",
        "PREFECT": "/api/admin/settings",
    }
    for name, page in pages.items():
        assert httpx.get(stack.folder.url(name) + page, trust_env=False).status_code in (401, 403)
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(host="127.0.0.1", port=stack.folder.port("POSTGRES"), user="admin")


def test_doctor_names_each_wrong_login_without_repeating_it(stack, followed):
    names = ("MLFLOW_TRACKING_PASSWORD", "PREFECT_API_AUTH_STRING", "AWS_SECRET_ACCESS_KEY")
    wrong = dict.fromkeys(names, "admin:mistyped")
    result = stack.json("doctor", "-C", stack.home / "copy", **wrong)
    troubled = {name: x["result"] for name, x in result["checks"].items() if x["result"] != "ok"}
    assert troubled == {
        "mlflow": "failed",
        "prefect": "failed",
        "remote": "failed",
        "key": "warning",
    }
    assert not result["ok"]
    assert "mistyped" not in str(result)
