import json
import shutil
from pathlib import Path

import facewright

AFTER_THE_GENERATOR = ["train_deid", "candidate", "train_attacker", "audit", "release", "report"]


def test_a_second_run_reruns_nothing_and_links_to_the_first(project, first_run):
    before = project.files()
    result = project.json("run")
    assert set(result["stages"].values()) == {"cached"}
    assert project.files() == before
    assert result["summary"] == first_run.result["summary"]
    assert result["registered_model"] == first_run.result["registered_model"]

    first, second = (project.mlflow().get_run(r["mlflow_run"]) for r in (first_run.result, result))
    assert second.data.metrics == first.data.metrics
    assert "/copy/" in second.info.artifact_uri
    makers = {name: run.info.run_id for name, run in project.children(first.info.run_id).items()}
    children = project.children(second.info.run_id)
    assert {
        name: run.data.tags["facewright.made_by_run"] for name, run in children.items()
    } == makers


def test_deid_settings_rerun_what_follows_may_withhold_and_going_back_is_free(project):
    before, hashes = project.files(), project.hashes()
    plan = project.json("run", "deid.steps=3", "--dry-run")
    assert [
        name for name, state in plan["stages"].items() if state != "cached"
    ] == AFTER_THE_GENERATOR
    assert plan["reasons"]["train_deid"] == ["deid.steps: 2 -> 3"]
    assert project.files() == before

    withheld = project.call("run", "deid.steps=3", "audit.max_landmark_shift=0", "--json")
    assert withheld.returncode == 3
    result = json.loads(withheld.stdout)
    assert [name for name, how in result["stages"].items() if how == "ran"] == AFTER_THE_GENERATOR
    assert (result["summary"]["audit"]["verdict"], result["summary"]["released"]) == (
        "failed",
        False,
    )
    assert [file.name for file in (project.root / "out/release").iterdir()] == ["WITHHELD.txt"]
    assert "withheld" in (project.root / "out/report/report.html").read_text()

    assert project.ran() == []
    assert project.hashes() == hashes


def test_an_inconclusive_release_needs_an_opt_in_for_this_very_audit(project):
    project.json("accept", "--inconclusive", "--withdraw", "--reason", "Ask each time")
    withheld = project.call("run", "release")
    assert withheld.returncode == 3
    assert "accept --inconclusive --reason TEXT" in withheld.stdout
    assert [file.name for file in (project.root / "out/release").iterdir()] == ["WITHHELD.txt"]

    signed = project.json("accept", "--inconclusive", "--reason", "Under contract")["opt_in"]
    assert signed["data"] == {
        x: project.hashes()[x] for x in ("out/candidate", "metrics/audit.json")
    }
    assert project.ran("release") == ["release"]
    assert "Under contract" not in (project.root / "params.yaml").read_text()
    assert project.call("run", "release", "audit.min_people=1000").returncode == 3


def test_new_code_a_new_baseline_and_a_users_stage_run_only_what_they_touch(project, tmp_path):
    project.json("accept", "--reason", "The first version")
    mine = {"cmd": "echo 1 > ../metrics/mine.json", "metrics": ["../metrics/mine.json"]}
    (project.root / "mine").mkdir()
    (project.root / "mine/dvc.yaml").write_text(json.dumps({"stages": {"count": mine}}))
    package = tmp_path / "site" / "facewright"
    shutil.copytree(Path(facewright.__file__).parent, package)
    with (package / "tasks/split.py").open("a") as module:
        module.write("\nprint('edited')\n")
    ran = project.ran(PYTHONPATH=str(package.parent))
    assert ran == ["validate_raw", "split", "validate_clean", "mine/dvc.yaml:count", "report"]
    (tracked,) = project.runs("tags.`facewright.stage` = 'mine/dvc.yaml:count'")
    assert tracked.data.tags["facewright.state"] == "ran"


def test_plain_dvc_repro_gives_the_same_outputs_and_is_tracked(project, first_run):
    before = project.hashes()
    repro = project.dvc("repro", "--force")
    assert repro.returncode == 0, repro.stderr
    differing = {path for path, digest in project.hashes().items() if digest != before[path]}
    assert differing <= {"metrics/latency.json", "out/report"}

    (parent,) = project.runs("tags.`facewright.launcher` = 'dvc repro'")
    assert parent.info.status == "FINISHED"
    assert set(project.children(parent.info.run_id)) == set(first_run.result["stages"])
    first = project.mlflow().get_run(first_run.result["mlflow_run"])
    assert set(parent.data.metrics) == set(first.data.metrics)


def test_plain_dvc_repro_sees_edits_to_the_settings_and_the_source(project):
    project.configure(rounds=1)
    assert "Run dvc repro again" in project.dvc("repro").stderr
    assert not (project.root / "out/rounds/2").exists()

    next(project.root.glob("photos/*/5.png")).unlink()
    before = project.hashes()
    assert project.dvc("repro", "ingest").returncode == 0
    assert project.hashes()["out/faces"] != before["out/faces"]


def test_status_tells_current_results_from_stale_ones(project):
    project.configure(audit={"max_rank1": 0.5})
    status = project.json("status")
    assert [status["stages"][name] for name in ("candidate", "audit", "release")] == [
        "cached",
        "stale",
        "waiting",
    ]
    assert "fnmr_at_fmr" in status["summary"]
    assert "audit" not in status["summary"]
