"""Exports from a workspace whose outputs were written by hand, and recorded with `dvc commit`."""

import csv
import json
import shutil
import signal
from contextlib import chdir

import numpy as np
import pyarrow as pa
import pytest
import typer
import yaml
from typer.testing import CliRunner

from facewright.attributes.table import write_attributes
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.ledger import make_ledger, write_ledger
from facewright.cleaning.split import Role
from facewright.cli.export import export
from facewright.data.faceset import FaceSet
from facewright.deid.release import write_release
from facewright.errors import UserError
from facewright.sources.listing import list_source
from facewright.workspace.create import create_workspace
from facewright.workspace.exports import export_dataset, export_release
from facewright.workspace.findings import Findings
from facewright.workspace.graph import open_repo
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import WorkspaceBusyError, locked
from facewright.workspace.pinning import settle, write_pins
from facewright.workspace.preflight import make_pins

LABELS = ["Alice"] * 5 + ["Alicia"] * 3 + ["Bruno"] * 3 + ["Tessa"] * 4 + ["Valda"] * 3 + ["Ursula"]
AUDIT = {"looks/released/filled": 0.012}
RULING = {"hearings": {}, "limits": {"looks/released/filled": 0.25}, "intervals": {}}


def commit(workspace, stages=(None,)):
    with chdir(workspace.root), open_repo(workspace) as repo:
        for out in repo.index.outs:
            if not out.exists:
                (workspace.root / out.fs_path).parent.mkdir(parents=True, exist_ok=True)
                Findings({}, {}).save(workspace.root / out.fs_path)
        for stage in stages:
            repo.commit(stage, force=True)


@pytest.fixture(scope="module")
def finished(store_faces, orl_source, tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    shutil.copytree(orl_source, root / "private_photos")
    settings = ["rounds=1", "source.licence=CC-BY-4.0"]
    workspace, _ = create_workspace(root / "ws", root / "private_photos", "offline", settings)
    pins = make_pins(workspace, [])
    write_pins(workspace, pins)
    settle(workspace, pins)

    faces = store_faces(workspace.out / "faces", LABELS)
    labels = np.array(faces.column("label").to_pylist())
    decisions = Decisions.undecided(faces.identities, 1)
    alice = np.flatnonzero(labels == "Alice")
    decisions.record(np.flatnonzero(labels != "Ursula"), Reason.KEPT)
    decisions.record(alice[:1], Reason.OUTLIER)
    merged = np.flatnonzero(labels == "Alicia")
    decisions.record(merged, Reason.MERGED, compared_with=faces.identities[alice[0]])
    roles = np.select([labels == "Tessa", labels == "Valda"], [Role.TEST, Role.VALIDATION])
    write_ledger(workspace.out / "dataset", make_ledger(faces, decisions, roles))
    origins = pa.table({"origin": faces.column("path")})
    write_attributes(workspace.out / "described", origins, len(faces))
    cleaned = faces.relabel(decisions.identities).select(decisions.kept)
    write_release(cleaned, b"key", workspace.out / "release")
    (workspace.out / "rounds/1/teacher").mkdir(parents=True)
    (workspace.out / "rounds/1/teacher/model.onnx").touch()
    counts = {"inputs": 19, "kept": 18, "people": 5, "kept_as/merged": 3, "dropped/outlier": 1}
    Findings(counts, {}).save(workspace.metrics / "deduplicate.json")
    Findings(AUDIT, RULING | {"verdict": "passed", "reasons": []}).save(
        workspace.metrics / "audit.json"
    )
    Findings({}, {"licences": []}).save(workspace.metrics / "candidate.json")
    Findings({"released": 1, "opted_in": 0}, {}).save(workspace.metrics / "release.json")
    commit(workspace)
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return Workspace(shutil.copytree(finished.root, tmp_path / "ws"))


def rows_of(file):
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))


def command(workspace, *arguments):
    app, handler = typer.Typer(), signal.getsignal(signal.SIGTERM)
    app.command()(export)
    try:
        arguments = [*map(str, arguments), "-C", str(workspace.root)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    finally:
        signal.signal(signal.SIGTERM, handler)


def test_by_default_only_verified_training_people_are_exported(finished, tmp_path):
    out = tmp_path / "out"
    result = json.loads(command(finished, "dataset", out, "--json"))
    assert (result["faces"], result["people"], result["role"]) == (10, 2, "train")
    assert result["left_out"] == {"test": 4, "unverified": 1, "validation": 3}
    assert sorted(file.parent.name for file in out.glob("*/*")) == ["Alice"] * 7 + ["Bruno"] * 3
    origins = {row["path"]: row["origin"] for row in rows_of(out / "attributes.csv")}
    assert origins == {row["path"]: row["source_path"] for row in rows_of(out / "faces.csv")}

    text = (out / "datasheet.md").read_text()
    lock = yaml.safe_load((finished.root / "dvc.lock").read_text())["stages"]
    hashes = {out["path"]: out["md5"] for out in lock["deduplicate"]["outs"]}
    facts = ["| CC-BY-4.0 | not declared |", "MTCNN: MIT", "| dropped | outlier | 1 |"]
    assert all(fact in text for fact in [*facts, hashes["out/dataset"]])


def test_held_out_and_unverified_people_are_exported_on_request_and_marked(finished, tmp_path):
    export_dataset(finished, tmp_path / "test", "recordio", "test", [])
    assert [row["label"] for row in rows_of(tmp_path / "test/faces.csv")] == ["Tessa"] * 4
    assert "held-out and unverified" in command(finished, "dataset", tmp_path / "all", "--role=all")
    rows = rows_of(tmp_path / "all/faces.csv")
    assert len(rows) == 18
    assert {(row["label"], row["role"], row["verified"]) for row in rows} == {
        ("Alice", "train", "true"),
        ("Bruno", "train", "true"),
        ("Tessa", "test", "true"),
        ("Valda", "validation", "true"),
        ("Ursula", "train", "false"),
    }


@pytest.mark.parametrize("layout", ["folder", "webdataset", "recordio"])
def test_a_release_carries_no_name_path_attribute_or_private_id(layout, finished, tmp_path):
    out = tmp_path / "out"
    assert "18 faces of 5 people" in command(finished, "release", out, "--format", layout)
    everything = b"".join(
        str(file.relative_to(out)).encode() + (file.read_bytes() if file.is_file() else b"")
        for file in out.rglob("*")
    )
    faces = FaceSet.open(finished.out / "faces")
    ids = [*faces.identities.tolist(), *faces.column("face_id").to_pylist()]
    secrets = [
        *LABELS,
        "photo1",
        "private_photos",
        "| main |",
        '"origin"',
        *(f"{id_:016x}" for id_ in ids),
    ]
    assert [secret for secret in secrets if secret.encode() in everything] == []
    assert not (out / "attributes.csv").exists()
    assert len(set(list_source(out)["label"].to_pylist()) - {""}) == 5
    text = (out / "datasheet.md").read_text()
    assert "**passed**" in text
    assert "| 25.0% | 1.2% |" in text


def test_a_release_has_no_roles(finished, tmp_path):
    with pytest.raises(UserError, match="a release has no roles"):
        command(finished, "release", tmp_path / "out", "--role", "train")


def test_a_withheld_release_is_refused_with_the_audits_reasons(workspace, tmp_path):
    details = {"verdict": "failed", "reasons": ["Too many match."]}
    Findings(AUDIT, details).save(workspace.metrics / "audit.json")
    Findings({"released": 0}, {}).save(workspace.metrics / "release.json")
    commit(workspace, ["audit", "release"])
    with pytest.raises(UserError, match=r"withheld.*failed\. Too many match\."):
        export_release(workspace, tmp_path / "out", "folder", [])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "overrides", "cause"),
    [
        (lambda ws: (ws.root / "dvc.lock").unlink(), [], "ingest .*never run"),
        (lambda ws: shutil.rmtree(ws.out / "dataset"), [], "out/dataset deleted"),
        (lambda ws: (ws.out / "faces/shards/00000.arrow").write_text("x"), [], "faces modified"),
        (lambda ws: (ws.out / "gates/clean").unlink(), [], "validate_clean"),
        (lambda ws: None, ["ingest.shards=5"], "ingest.shards: . -> 5"),
    ],
    ids=["never run", "missing", "altered", "not validated", "settings"],
)
def test_a_stale_or_missing_set_is_refused(workspace, change, overrides, cause, tmp_path):
    change(workspace)
    params = workspace.params.read_bytes()
    with pytest.raises(UserError, match=cause):
        export_dataset(workspace, tmp_path / "out", "folder", "train", overrides)
    assert not (tmp_path / "out").exists()
    assert workspace.params.read_bytes() == params


def test_a_photo_removed_from_the_source_is_not_exported_from_the_old_run(finished, tmp_path):
    photo = min((finished.root.parent / "private_photos").glob("*/0.png"))
    moved = shutil.move(photo, tmp_path)
    try:
        with pytest.raises(UserError, match=r"listing\.parquet modified"):
            export_release(finished, tmp_path / "out", "folder", [])
    finally:
        shutil.move(moved, photo)


def test_the_workspace_is_locked_while_faces_are_written(finished, tmp_path, monkeypatch):
    def start_a_run(*_):
        with locked(finished):
            pass

    monkeypatch.setattr("facewright.workspace.exports.export_faces", start_a_run)
    with pytest.raises(WorkspaceBusyError):
        export_dataset(finished, tmp_path / "out", "folder", "train", [])


def test_an_export_stays_out_of_the_source_the_outputs_and_git(finished, workspace):
    for out in (finished.root.parent / "private_photos/copy", workspace.out / "dataset/copy"):
        with pytest.raises(UserError, match="which runs use"):
            export_dataset(workspace, out, "folder", "train", [])
    export_dataset(workspace, workspace.root / "mine", "folder", "train", [])
    with open_repo(workspace) as repo:
        assert repo.scm.is_ignored(str(workspace.root / "mine/labels.csv"))
