"""A small generated history, in which every fate is known. tests/pipeline has the real one."""

import hashlib
import json
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.split import Role
from facewright.cli.main import app
from facewright.data.ids import identity_id

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/lineage.py"))
ODD = "<script>alert(1)<script>"
PHOTOS = [f"{name}/{n}.jpg" for name in ("Ada", "Bob", "Cy", ODD) for n in range(3)]


class Audited(BENCHMARK["Generated"]):
    def add(self, paths=PHOTOS, rounds=({}, {}), contents=None, **options):
        """Each round maps paths to a reason, or to the label that they move to. Cy is held out."""
        hashes = [hashlib.sha256((contents or {}).get(x, x).encode()).hexdigest() for x in paths]
        reasons = ["no_face" if path.endswith("0.jpg") else None for path in paths]
        manifest = BENCHMARK["manifest_of"](paths, hashes, reasons)
        faces = manifest.filter(manifest["reason"].is_null())
        decided = []
        for number, fates in enumerate([*rounds, rounds[-1]], start=1):
            decided.append(
                decisions := Decisions.undecided(faces["identity_id"].to_numpy(), number)
            )
            for row, path in enumerate(faces["path"].to_pylist()):
                fate = fates.get(path, Reason.KEPT)
                decisions.reasons[row] = Reason.MOVED if isinstance(fate, str) else fate
                decisions.scores[row], decisions.thresholds[row] = 0.5, 0.25
                if isinstance(fate, str):
                    other = identity_id(BENCHMARK["THE_SALT"], fate)
                    decisions.identities[row] = decisions.compared_with[row] = other
        roles = [int(Role.TEST if x == "Cy" else Role.TRAIN) for x in faces["label"].to_pylist()]
        return self.run(manifest, roles, decided, **options)

    def call(self, *arguments):
        command = [*map(str, arguments), "-C", str(self.root)]
        return CliRunner().invoke(app, command, catch_exceptions=False)

    def json(self, *arguments):
        return json.loads(self.call(*arguments, "--json").stdout)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Committer", "-c", "user.email=c@localhost", *arguments]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit(self):
        self.git("add", "conf", "history", "inputs/salt.dvc", ".dvc/config")
        self.git("commit", "-qm", "Runs")

    def use_remote(self, url):
        with (self.root / "conf/config.yaml").open("a") as file:
            print(f"storage: {{remote: '{url}'}}", file=file)

    def clone(self, to):
        self.git("clone", "-q", ".", str(to))
        return self.at(to)

    def at(self, root):
        other = object.__new__(Audited)
        other.root, other.runs = root, self.runs
        return other

    def objects(self):
        return {path for path in (self.root / ".dvc/cache").rglob("*") if path.is_file()}


@pytest.fixture(scope="session")
def empty(tmp_path_factory):
    return Audited(tmp_path_factory.mktemp("lineage") / "workspace")


@pytest.fixture
def ws(empty, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return empty.at(shutil.copytree(empty.root, tmp_path / "workspace"))


@pytest.fixture
def photos():
    return PHOTOS
