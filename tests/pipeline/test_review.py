import json
import shutil

import pytest

V1, V2 = "models:/facewright/1", "models:/facewright/2"


def signoffs(project):
    return [json.loads(x) for x in (project.root / "signoffs.jsonl").read_text().splitlines()]


def results(checks):
    return {check["rule"]: check["result"] for check in checks}


def test_the_first_champion_is_judged_against_the_pack_and_the_reasons_are_kept(first_run):
    project, decision = first_run.project, first_run.result["promotion"]
    assert (first_run.result["champion"], decision["action"]) == (V1, "promoted")
    assert "the pack" in decision["reason"]
    assert {"track", "accuracy", "fairness"} == results(decision["checks"]).keys()
    assert decision["model"]["dvc_hash"] == project.hashes()["out/model"]
    opt_in, promotion = signoffs(project)
    assert (opt_in["action"], promotion) == ("opted in", decision)
    version = project.mlflow().get_model_version_by_alias("facewright", "champion")
    assert decision["reason"] in version.tags["decision"]


@pytest.mark.slow
def test_a_reviewers_week(project, first_run):
    """A second model on other test people, a tie, an approval, a rollback and a waiver."""
    split = project.mlflow().get_run(first_run.result["mlflow_run"]).data.params["split.test_share"]
    project.configure(split={"test_share": float(split) + 0.2}, rounds=1)
    second = project.json("run", "evaluate", "latency")
    checks = results(second["promotion"]["checks"])
    assert (second["registered_model"], second["champion"]) == (V2, V1)
    assert (checks["accuracy"], checks["overlap"]) == ("failed", "warning")

    compared = project.json("compare")
    assert compared["test_sets"]["held_out"]["differences"]["v2 (candidate)"]
    assert "trained on" in " ".join(compared["models"]["v1 (champion)"]["notes"])
    assert {"split.test_share", "rounds"} <= compared["settings"].keys()
    assert "cleaned dataset" in compared["data"]
    as_stored = project.json("compare", first_run.result["mlflow_run"], "2", "--no-rescore")
    assert as_stored["test_sets"]["held_out"]["differences"] == {}

    assert project.json("promote", "--reason", "A fairer test set")["champion"] == V2
    assert project.json("promote", "--rollback", "--reason", "Too soon")["champion"] == V1
    lenient = ("run", "evaluate", "latency", "gate.accuracy=no_worse", "gate.tolerance=1")
    for _ in range(2):
        again = project.json(*lenient)
        assert again["champion"] == V1
        assert results(again["promotion"]["checks"])["approval"] == "failed"
    actions = [entry["action"] for entry in signoffs(project)]
    assert actions == ["opted in", "promoted", "refused", "approved", "rolled back", "refused"]
    shutil.rmtree(project.root / "out/evaluation")
    cached = project.json("compare", second["mlflow_run"], again["mlflow_run"])
    assert len(cached["test_sets"]["held_out"]["differences"]) == 1

    assert "nothing to waive" in project.call("accept", "--waive", "--reason", "None").stderr
    project.configure(quality={"raw": {"people": {"min": 1000}}})
    assert "accept --waive" in project.call("run", "validate_raw").stderr
    waiver = project.json("accept", "--waive", "--reason", "A pilot")["waived"]
    assert waiver["statistics"] == ["people"]
    assert project.ran("validate_raw") == ["validate_raw"]

    plan = project.json("run", "ingest", "--dry-run", f"models.pack={V2}")
    assert plan["reasons"] == {"ingest": ["recogniser changed"]}
