"""Lineage on a real run, and the two guides that rest on it. tests/lineage has the hard cases."""

import getpass
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from facewright.cleaning.ledger import read_ledger
from facewright.cli.main import app
from facewright.lineage.history import History
from facewright.workspace.layout import Workspace

DOCS = Path(__file__).parents[2] / "docs"
GIT = ["git", "-c", "user.name=Somebody", "-c", "user.email=somebody@localhost"]


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def answer(project, *arguments):
    return json.loads(invoke(*arguments, "-C", project.root, "--json").stdout)


def follow(guide, label=""):
    """Run a guide's commands in the current folder, and give all that they print."""
    printed = ""
    for block in re.findall(r"```sh\n(.*?)```", (DOCS / guide).read_text(), re.DOTALL):
        for line in block.replace("Ada Lovelace", label).splitlines():
            program, *arguments = shlex.split(line.partition(" > ")[0])
            if program == "git":
                subprocess.run([*GIT, *arguments], check=True, capture_output=True)
            else:
                result = invoke(*arguments)
                assert (program, result.exit_code) == ("facewright", 0), line + result.output
                printed += result.stdout
    return printed


def test_the_record_is_the_lock_with_who_ran_it(first_run):
    project = first_run.project
    history = History.read(Workspace(project.root))
    assert [run.id for run in history.runs] == [first_run.result["mlflow_run"]]
    assert history.runs[0].version.id == history.present.id
    origin = answer(project, "lineage", "v1")
    (run,) = origin["runs"]
    assert (run["by"], run["outcome"], run["commit"]) == (getpass.getuser(), "finished", None)
    assert origin["hash"] == project.hashes()["out/model"]
    assert {x["made_by"] for x in origin["stages"] if x["code"]} == {run["id"]}
    gates = [x["name"] for x in origin["stages"] if "passed" in x["checks"].values()]
    assert gates == ["validate_raw", "validate_clean"]
    assert [x["use"] for x in origin["licences"]] == ["non-commercial", "as stated", "as stated"]
    assert "torch" in origin["environments"][run["id"]]["packages"]
    assert not any(label in json.dumps(origin, ensure_ascii=False) for label in first_run.labels)


def test_a_release_names_its_judges_and_who_opted_in(first_run):
    origin = answer(first_run.project, "lineage", "release")
    stages = {x["name"]: x for x in origin["stages"]}
    assert {"train_judge", "train_attacker"} <= set(stages["audit"]["after"])
    assert stages["audit"]["verdict"] == "inconclusive"
    opt_ins = [x["by"] for x in origin["approvals"] if x["action"] == "opted in"]
    assert opt_ins == [getpass.getuser()]


def test_every_persons_fates_are_those_of_the_ledger(first_run):
    ledger = read_ledger(first_run.project.root / "out/dataset").to_pylist()
    for label in first_run.labels:
        journey = answer(first_run.project, "lineage", "--person", label)
        found = {
            x["path"]: (x["no_face"] or x["decisions"][-1]["reason"], x["role"])
            for x in journey["versions"][0]["photos"]
        }
        theirs = [row for row in ledger if label in (row["label"], row["identity"])]
        assert {x["path"]: (x["reason"], x["role"]) for x in theirs}.items() <= found.items()
        taught = sum(x["role"] == "train" and x["kept"] for x in theirs)
        (model,) = [x for x in journey["reached"] if x["kind"] == "model"] or [{"uses": {}}]
        assert model["uses"].get("trained on", 0) == taught
        learnt = {x["kind"] for x in journey["reached"] if "trained on" in x["uses"]}
        assert not taught or {"generator", "judge", "attacker"} <= learnt


def test_verify_reads_mlflows_copy_and_prune_follows_the_registry(project):
    assert answer(project, "verify")["passed"]
    (copy,) = project.root.glob(".facewright/mlflow/files/**/model.onnx")
    copy.write_bytes(copy.read_bytes()[:-1] + b"?")
    (problem,) = answer(project, "verify", "v1")["problems"]
    assert (problem["file"], problem["place"][:6]) == ("out/model/model.onnx", "MLflow")
    assert "models:/facewright/1" in str(answer(project, "prune")["kept"])
    project.mlflow().delete_model_version("facewright", "1")
    assert "models:/facewright/1" not in str(answer(project, "prune")["kept"])


def test_the_auditors_guide_in_a_fresh_clone(first_run, project, tmp_path, monkeypatch):
    project.configure(storage={"remote": str(tmp_path / "remote")})
    answer(project, "push")
    for command in (["add", "."], ["commit", "-m", "A run"], ["clone", ".", tmp_path / "ws"]):
        subprocess.run([*GIT, *command], cwd=project.root, check=True, capture_output=True)
    monkeypatch.chdir(tmp_path)
    printed = follow("auditor.md", first_run.labels[1])
    assert re.search(r"NON-COMMERCIAL.*Research only.*=1\+1/1.png.*Result +passed", printed, re.S)
    assert (tmp_path / "audit/lineage.html").exists()
    decisions = "out/dataset/decisions.csv"
    assert Path("evidence", decisions).read_bytes() == (project.root / decisions).read_bytes()


def test_the_reviewers_guide(project, tmp_path, monkeypatch):
    (tmp_path / "ws").symlink_to(project.root)
    monkeypatch.chdir(tmp_path)
    # The guide is about a candidate that is not the champion yet.
    project.mlflow().delete_registered_model_alias("facewright", "champion")
    follow("reviewer.md")
    assert (tmp_path / "review/comparison.html").exists()
    approvals = answer(project, "lineage", "champion")["approvals"]
    assert {"approved", "accepted"} <= {x["action"] for x in approvals}


@pytest.mark.slow
def test_an_override_is_named_and_an_older_version_comes_back_up_to_date(first_run, project):
    first, photo = project.hashes(), f"{first_run.labels[5]}/1.png"
    choices = project.root / "inputs/choices.csv"
    unchosen = choices.read_text()
    choices.write_text(f"{unchosen}drop,{photo},,,A Reviewer,2027-01-02\n")
    project.json("run", "deduplicate")
    origin = answer(project, "lineage", "dataset")
    assert [(x["by"], x["choice"]) for x in origin["overrides"]] == [("A Reviewer", "drop")]
    makers = {x["name"]: x["made_by"] for x in origin["stages"]}
    assert makers["ingest"] == first_run.result["mlflow_run"] != makers["deduplicate"]
    before, after = (
        x["photos"][0] for x in answer(project, "lineage", "--photo", photo)["versions"]
    )
    assert (before["choice"], after["choice"]["by"]) == (None, "A Reviewer")

    choices.write_text(unchosen)
    answer(project, "pull", "v1")
    assert project.hashes() == first
    assert answer(project, "prune", "--yes")["freed"] == [origin["version"]]
    assert answer(project, "verify")["passed"]
    assert set(answer(project, "status")["stages"].values()) == {"cached"}
