"""One workspace is run in full, cut off from the network. Tests that change it take a copy."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

BIN = Path(sys.executable).parent
ODD_NAMES = ["<script>alert(1)<script>", "=1+1", "Zoë Müller"]
OFFLINE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@dataclass
class Project:
    root: Path

    def command(self, *arguments):
        return [str(BIN / "facewright"), *arguments, "-C", str(self.root)]

    def call(self, *arguments, prefix=(), **variables):
        command = [*prefix, *self.command(*arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=environment(**variables))

    def json(self, *arguments, **options):
        result = self.call(*arguments, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def ran(self, *arguments, **options):
        stages = self.json("run", *arguments, **options)["stages"]
        return [name for name, state in stages.items() if state == "ran"]

    def dvc(self, *arguments):
        command = [BIN / "dvc", *arguments]
        return subprocess.run(
            command, cwd=self.root, capture_output=True, text=True, env=environment()
        )

    def configure(self, **settings):
        file = self.root / "conf/config.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | settings))

    def hashes(self):
        stages = yaml.safe_load((self.root / "dvc.lock").read_text())["stages"].values()
        return {out["path"]: out["md5"] for stage in stages for out in stage["outs"]}

    def files(self):
        """The content of everything that a mistake must leave alone."""
        kept = ["out/**/*", "metrics/*", "inputs/*", "*.yaml", "dvc.lock"]
        paths = [path for pattern in kept for path in self.root.glob(pattern) if path.is_file()]
        return {path: hash(path.read_bytes()) for path in paths}

    def mlflow(self):
        from mlflow import MlflowClient

        uri = f"sqlite:///{self.root}/.facewright/mlflow/mlflow.db"
        return MlflowClient(uri, uri)

    def runs(self, query=""):
        client = self.mlflow()
        experiment = client.get_experiment_by_name("facewright").experiment_id
        return client.search_runs([experiment], query)

    def children(self, parent):
        runs = self.runs(f"tags.`mlflow.parentRunId` = '{parent}'")
        return {run.info.run_name: run for run in reversed(runs)}


def environment(**variables):
    servers = ("MLFLOW_TRACKING_URI", "PREFECT_API_URL")
    inherited = {name: value for name, value in os.environ.items() if name not in servers}
    return inherited | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **variables}


@dataclass
class FirstRun:
    project: Project
    result: dict
    labels: list
    connections: str | None
    """Every connect and sendto call, where they could be traced."""


@pytest.fixture(scope="session")
def first_run(orl_source, tmp_path_factory):
    root = tmp_path_factory.mktemp("pipeline") / "my workspace"
    people = sorted(orl_source.iterdir())[:16]
    labels = ODD_NAMES + [f"Somebody Private {n}" for n in range(len(people) - len(ODD_NAMES))]
    for person, label in zip(people, labels, strict=True):
        shutil.copytree(person, root / "photos" / label, ignore=shutil.ignore_patterns("[6-9].png"))
    for label in ODD_NAMES:
        shutil.copy(root / "photos" / label / "0.png", root / "photos" / label / "copy.png")
    (root / "photos" / labels[3] / "broken.jpg").write_bytes(b"\xff\xd8\xff not a photo")
    rows = [f"{label};{'MF'[n % 2]};Secret Town {n}" for n, label in enumerate(labels)]
    (root / "people.csv").write_text("\r\n".join(["Name;Gender;Home", *rows]), "utf-8-sig")
    init = [BIN / "facewright", "init", root, "--source", root / "photos", "--models", "offline"]
    settings = ["profile=tiny", "attributes.sheets=[people.csv]", "--licence", "Research only"]
    # With the key and the salt fixed, the same people are held out and get the same faces.
    (root / ".facewright").mkdir()
    (root / ".facewright/release.key").write_text("5eed" * 16)
    subprocess.run([*init, *settings], check=True, capture_output=True)
    project = Project(root)
    (root / "inputs/salt").write_text("5a17" * 16)
    project.dvc("add", "inputs/salt").check_returncode()

    project.json("accept", "--inconclusive", "--always", "--reason", "Public faces, in a test")

    trace = root.parent / "trace"
    watch = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,bind", "-s0"]
    prefix = [*OFFLINE, *watch, "-o", str(trace)]
    can_watch = all(map(shutil.which, ("unshare", "ip", "strace")))
    can_watch = can_watch and not subprocess.run([*prefix, "true"], capture_output=True).returncode
    result = project.json("run", prefix=prefix if can_watch else ())
    return FirstRun(project, result, labels, trace.read_text() if can_watch else None)


@pytest.fixture
def project(first_run, tmp_path):
    shutil.copytree(first_run.project.root, tmp_path / "copy")
    yield Project(tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy")


@pytest.fixture
def project_at():
    return Project
