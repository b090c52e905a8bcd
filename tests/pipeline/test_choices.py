import subprocess

import pytest

from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.ledger import read_ledger
from facewright.files import sha256


def test_the_gallery_lies_beside_the_report_and_retention_is_reported(first_run):
    root = first_run.project.root
    assert "=1+1/" in (root / "out/report/review/data/duplicate-1.js").read_text()
    assert "Retention by group" in (root / "out/report/report-without-faces.html").read_text()
    described = first_run.project.children(first_run.result["mlflow_run"])["describe"]
    assert 0.8 < described.data.metrics["retention/gender/female"] <= 1


@pytest.mark.slow
def test_choices_rerun_cleaning_hold_in_every_round_and_leak_nothing(project):
    before = read_ledger(project.root / "out/dataset").to_pylist()
    plain = [row for row in before if row["reason"] == "kept" and "Somebody" in row["label"]]
    trained, tested = ([row for row in plain if row["role"] == x] for x in ("train", "test"))
    copy = next(row for row in before if row["reason"] == "duplicate")
    file = project.root / "inputs/choices.csv"
    with file.open("a") as choices:
        print(f"keep,{copy['path']},,,A Reviewer", file=choices)
        print(f"drop,{tested[0]['path']}", file=choices)
        print(f"relabel,{trained[0]['path']},,{tested[0]['label']}", file=choices)
        print(f"relabel,{tested[-1]['path']},,{trained[-1]['label']}", file=choices)

    result = project.json("run", "validate_clean")
    assert (result["stages"]["ingest"], result["stages"]["clean@1"]) == ("cached", "ran")
    after = {row["path"]: row for row in read_ledger(project.root / "out/dataset").to_pylist()}
    chosen = [after[row["path"]] for row in (copy, tested[0], trained[0], tested[-1])]
    assert [(row["reason"], row["role"]) for row in chosen] == [
        ("kept_by_person", copy["role"]),
        ("dropped_by_person", "test"),
        ("relabelled_by_person", "test"),
        ("overlap", "train"),
    ]
    for round_ in project.root.glob("out/rounds/*/cleaned/faces.parquet"):
        assert (Decisions.load(round_).reasons == Reason.RELABELLED_BY_PERSON).sum() == 2

    runs = project.children(result["mlflow_run"])
    logged = runs["deduplicate"].data
    assert logged.params["pins.choices"] == f"sha256-{sha256(file)}"
    assert (logged.metrics["choices/relabel"], logged.metrics["choices/overruled"]) == (2, 1)
    command = ["git", "grep", "--untracked", "-e", "A Reviewer", "-e", "Somebody Private"]
    assert subprocess.run(command, cwd=project.root).returncode == 1
    assert "A Reviewer" not in str([run.to_dictionary() for run in runs.values()])

    saved = file.read_bytes()
    file.write_bytes(saved + b"drop,no run has seen this")
    assert project.dvc("checkout", "inputs/choices.csv").returncode
    assert file.read_bytes().endswith(b"seen this")
    file.unlink()
    assert "the last run had choices" in project.call("run", "--dry-run").stderr
    project.dvc("checkout", "inputs/choices.csv").check_returncode()
    assert file.read_bytes() == saved
