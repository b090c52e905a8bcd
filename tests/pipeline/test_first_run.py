import csv
import json
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

from facewright.attributes.table import read_attributes
from facewright.data.faceset import FaceSet
from facewright.models.embed import Recogniser
from facewright.sources.listing import list_source

STAGES = [
    *(
        "ingest",
        "attributes",
        "validate_raw",
        "split",
        "teacher@1",
        "clean@1",
        "teacher@2",
        "clean@2",
    ),
    *("deduplicate", "describe", "validate_clean", "train", "evaluate", "latency"),
    *("train_deid", "candidate", "train_judge", "train_attacker", "audit", "release", "report"),
]


def test_every_stage_runs_in_order(first_run):
    assert list(first_run.result["stages"].items()) == [(name, "ran") for name in STAGES]


def test_every_input_has_one_row_and_the_counts_add_up(first_run):
    root, summary = first_run.project.root, first_run.result["summary"]
    files = sorted(str(path.relative_to(root / "photos")) for path in root.glob("photos/*/*"))
    table = pq.read_table(root / "out/dataset/decisions.parquet").to_pydict()
    assert table["path"] == files
    assert summary["kept"] == sum(table["kept"])
    assert summary["kept"] + sum(summary["dropped"].values()) == summary["inputs"] == len(files)
    assert summary["dropped"]["duplicate"] == 3
    assert not table["kept"][files.index(f"{first_run.labels[3]}/broken.jpg")]


def test_a_label_that_looks_like_a_formula_stays_text_in_the_csv(first_run):
    with open(first_run.project.root / "out/dataset/decisions.csv", encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "Zoë Müller"} <= cells
    assert not any(cell.startswith("=") for cell in cells)


def test_the_release_has_every_kept_face_under_new_ids(first_run):
    out = first_run.project.root / "out"
    release, faces = FaceSet.open(out / "release"), FaceSet.open(out / "faces")
    assert len(release) == first_run.result["summary"]["kept"]
    assert not set(release.identities) & set(faces.identities)


def test_the_parent_run_has_the_config_the_metrics_and_a_report_without_faces(first_run, tmp_path):
    client, parent = first_run.project.mlflow(), first_run.result["mlflow_run"]
    run = client.get_run(parent)
    assert run.info.status == "FINISHED"
    assert run.data.params["train.steps"] == "2"
    assert float(run.data.params["split.test_share"]) > 0
    assert run.data.metrics["deduplicate/kept"] == first_run.result["summary"]["kept"]
    assert {"evaluate/fnmr_at_fmr/1e-1", "audit/reidentification"} <= set(run.data.metrics)
    judged = {f"audit/{judge}/blanked/rank1" for judge in ("guide", "scratch", "attacker")}
    assert {*judged, "audit/looks/released/flicker"} <= set(run.data.metrics)
    page = Path(client.download_artifacts(parent, "report.html", str(tmp_path))).read_text()
    assert "image/png" in page
    assert "image/jpeg" not in page


def test_each_child_run_names_its_datasets_by_the_hashes_in_the_lock_file(first_run):
    project = first_run.project
    children = project.children(first_run.result["mlflow_run"])
    locked = yaml.safe_load((project.root / "dvc.lock").read_text())["stages"]
    assert set(children) == set(STAGES)
    for name, run in children.items():
        logged = {
            (entry.tags[0].value, entry.dataset.name, entry.dataset.digest)
            for entry in run.inputs.dataset_inputs
        }
        expected = {("input", dep["path"], dep["md5"]) for dep in locked[name]["deps"]}
        expected |= {("output", out["path"], out["md5"]) for out in locked[name]["outs"]}
        assert logged == expected
        assert run.info.status == "FINISHED"
    assert project.mlflow().list_artifacts(children["clean@1"].info.run_id, "plots")


def test_the_registered_model_is_the_trained_one(first_run):
    project = first_run.project
    version = project.mlflow().get_model_version_by_alias("facewright", "candidate")
    assert first_run.result["registered_model"] == f"models:/facewright/{version.version}"
    (registered,) = project.root.glob(f".facewright/mlflow/**/{version.run_id}/**/model.onnx")
    crops = FaceSet.open(project.root / "out/faces").crops(np.arange(4))
    trained = Recogniser(project.root / "out/model/model.onnx")
    np.testing.assert_array_equal(Recogniser(registered).embed(crops), trained.embed(crops))


def test_prefect_has_a_completed_task_and_a_log_line_for_each_stage(first_run):
    with closing(sqlite3.connect(first_run.project.root / ".facewright/prefect/prefect.db")) as db:
        tasks = dict(db.execute("SELECT name, state_type FROM task_run"))
        logs = "\n".join(line for (line,) in db.execute("SELECT message FROM log"))
        (inputs,) = db.execute("SELECT task_inputs FROM task_run WHERE name = 'split'").fetchone()
    assert tasks == dict.fromkeys(STAGES, "COMPLETED")
    assert all(re.search(rf"{name} +ran in", logs) for name in STAGES)
    assert len(json.loads(inputs)["wait_for"]) == 2


def test_no_name_or_key_reaches_git_mlflow_or_prefect(first_run):
    root = first_run.project.root
    listed = subprocess.run(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"],
        cwd=root,
        capture_output=True,
        text=True,
        check=True,
    )
    in_git = [root / name for name in listed.stdout.split("\0") if name]
    assert {"dvc.lock", "params.yaml", "resolved.yaml", "salt.dvc"} <= {f.name for f in in_git}
    tracked = [f for tool in ("mlflow", "prefect") for f in root.glob(f".facewright/{tool}/**/*")]
    secrets = [label.encode() for label in first_run.labels if len(label) > 6]
    secrets += [(root / f).read_bytes().strip() for f in (".facewright/release.key", "inputs/salt")]
    secrets.append(b"Secret Town")
    for file in filter(Path.is_file, [*in_git, *tracked, *root.glob("out/release/**/*")]):
        content = file.read_bytes()
        assert not [secret for secret in secrets if secret in content], file


def test_the_sheets_attributes_reach_the_faces_and_the_report(first_run):
    out = first_run.project.root / "out"
    labels = FaceSet.open(out / "faces").column("label").to_pylist()
    expected = [("male", "female")[first_run.labels.index(label) % 2] for label in labels]
    assert read_attributes(out / "described")["gender"].to_pylist() == expected
    assert 'id="statistics"' in (out / "report/report.html").read_text()


@pytest.mark.parametrize(("what", "layout"), [("dataset", "recordio"), ("release", "webdataset")])
def test_an_export_is_a_source_with_every_face(first_run, tmp_path, what, layout):
    first_run.project.json("export", what, tmp_path / "export", "--format", layout, "--role=all")
    listing = list_source(tmp_path / "export")
    assert len(listing) == listing["reason"].null_count == first_run.result["summary"]["kept"]
    names = set(listing["label"].to_pylist()) & set(first_run.labels)
    assert len(names) == (16 if what == "dataset" else 0)
    assert "Research only" in (tmp_path / "export/datasheet.md").read_text()


def test_an_exported_release_names_nobody_and_says_that_it_rests_on_an_opt_in(first_run, tmp_path):
    first_run.project.json("export", "release", tmp_path / "export")
    found = (tmp_path / "export").rglob("*")
    everything = b"".join(bytes(x) + (x.read_bytes() if x.is_file() else b"") for x in found)
    secrets = [*(label for label in first_run.labels if len(label) > 6), "Secret Town", "0.png"]
    assert [secret for secret in secrets if secret.encode() in everything] == []
    assert first_run.result["summary"]["audit"]["verdict"] == "inconclusive"
    assert b"**inconclusive**. The faces were released all the same" in everything


def test_a_run_tries_no_address_but_loopback(first_run):
    if first_run.connections is None:
        pytest.skip("needs strace, ip and the right to make a network namespace")
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', first_run.connections))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1"}
