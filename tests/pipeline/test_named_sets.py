"""A pair list, IJB's layout and a FRUITS set go through the pipeline, with people to remove."""

import csv
import shutil
import subprocess
import sys
from itertools import combinations, count, islice, product
from pathlib import Path

import pytest

from facewright.cleaning.ledger import read_ledger
from facewright.data.ids import identity_id, position
from facewright.evaluation.config import EvaluateConfig, Pooling
from facewright.evaluation.result import REMAINING
from facewright.jobs.evaluate_lists import evaluate_ijb, evaluate_pairs
from facewright.tasks.results import score_model, stored_results, training_faces
from facewright.workspace.layout import Workspace

SALT = "5a17" * 16
SETS = {
    "mini": {"pairs": "tests/pairs.txt", "images": "tests/images"},
    "ijbc": {"ijb": "tests/ijb", "flip": False},
    "own": {"fruits": "tests/own", "sheets": ["tests/genders.csv"]},
}


def write(file, rows, separator=" "):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def copy(photos, folder):
    folder.mkdir(parents=True)
    for number, photo in enumerate(photos):
        shutil.copy(photo, folder / f"{number}.png")


def lay_out_pairs(root, people):
    """The last person has one photo, and so only impostor pairs."""
    for number, photos in enumerate(people):
        copy(photos[: 1 if photos is people[-1] else 3], root / "images" / f"Paired{number}")
    names = sorted(str(x.relative_to(root / "images")) for x in root.glob("images/*/*"))
    pairs = combinations(names, 2)
    write(root / "pairs.txt", [(a, b, int(a[:7] == b[:7])) for a, b in pairs], ",")


def lay_out_ijb(root, people):
    """NIST's layout. Each person has a gallery template, and a probe of two photos."""
    header = ["TEMPLATE_ID", "SUBJECT_ID", "FILENAME", "SIGHTING_ID"]
    header += ["FACE_X", "FACE_Y", "FACE_WIDTH", "FACE_HEIGHT"]
    known, probes = [], []
    for person, photos in enumerate(people):
        copy(photos[:3], root / "images" / str(person))
        for shot in range(3):
            row = (100 * (shot > 0) + person, person, f"{person}/{shot}.png", shot, *["NaN"] * 4)
            (probes if shot else known).append(row)
    lists = {"gallery_G1": known[:2], "gallery_G2": known[2:], "probe_mixed": probes}
    for name, rows in lists.items():
        write(root / f"protocols/ijbc_1N_{name}.csv", [header, *rows], ",")
    everyone = range(len(people))
    matches = [(a, 100 + b) for a, b in product(everyone, everyone)]
    write(root / "protocols/ijbc_11_G1_G2_matches.csv", matches, ",")


def training_labels():
    labels = (f"Planted {number}" for number in count())
    return (x for x in labels if 0.45 < position(identity_id(SALT.encode(), x)) < 0.55)


@pytest.mark.slow
def test_named_sets_are_scored_and_their_people_removed(
    orl_source, offline_pack, project_at, tmp_path
):
    root, (planted, spared) = tmp_path / "workspace", islice(training_labels(), 2)
    people = [sorted(person.iterdir()) for person in sorted(orl_source.iterdir())]
    for number, photos in enumerate(people[:20]):
        copy(photos[:5], root / "photos" / f"Person {number}")
    copy(people[20][:5], root / "photos" / planted)
    copy(people[35][5:], root / "photos" / spared)
    lay_out_pairs(root / "tests", [*people[21:25], people[20][5:]])
    lay_out_ijb(root / "tests/ijb", people[25:30])
    for number, photos in enumerate(people[30:36]):
        copy(photos[:3], root / "tests/own" / f"Private {number}")
    (root / "tests/own/Private 0/broken.png").write_bytes(b"no photo")
    genders = [(f"Private {number}", "MF"[number % 2]) for number in range(6)]
    write(root / "tests/genders.csv", [("name", "gender"), *genders], ",")
    init = [Path(sys.executable).with_name("facewright"), "init", root, "--source", root / "photos"]
    subprocess.run([*init, "--models", "offline", "profile=tiny"], check=True, capture_output=True)
    project, workspace = project_at(root), Workspace(root)
    project.configure(test_sets=SETS, compute={"workers": 1})
    workspace.salt.write_text(SALT)
    project.dvc("add", "inputs/salt").check_returncode()
    with workspace.choices.open("w", newline="") as file:  # a person says that a match is false
        apart = ("never_merge", spared, "Private 5 (test set own)")
        csv.writer(file).writerows([("choice", "label", "other_label"), apart])

    project.json("accept", "--inconclusive", "--always", "--reason", "Public faces, in a test")
    run = project.json("run")

    ledger = read_ledger(root / "out/dataset").to_pylist()
    removed = [row for row in ledger if row["reason"] == "overlap"]
    assert [row["label"] for row in removed] == [planted] * 5
    for row in removed:
        assert row["compared_with"] == "Paired4/0.png (test set mini)"
        assert row["score"] > row["threshold"]
    assert planted not in training_faces(workspace).column("label").to_pylist()
    assert "(test set mini)" in (root / "out/report/review/data/overlap-1.js").read_text()

    trained, pack = (stored_results(workspace, model) for model in ("trained", "pack"))
    for name in SETS:
        assert trained[name].figures["overlap/removed_people"] == (name == "mini")
        assert trained[name].figures[REMAINING] == (name == "own")
        assert pack[name].estimates[REMAINING] == "unknown"
    own = trained["own"].figures
    assert (own["faces"], own["failed_faces"]) == (19, 1)
    assert [own[f"subsets/gender_{x}/genuine_pairs"] for x in ("male", "female")] == [12, 9]
    options = {"config": EvaluateConfig(resamples=100), "workers": 1}
    alone = evaluate_pairs(root / "tests/pairs.txt", offline_pack, root / "tests/images", **options)
    assert (alone.data, alone.metrics()) == (pack["mini"].data, pack["mini"].metrics())
    pooling = Pooling(flip=False)
    alone = evaluate_ijb(root / "tests/ijb", offline_pack, pooling=pooling, **options)
    assert (alone.data, alone.metrics()) == (pack["ijbc"].data, pack["ijbc"].metrics())
    for name, again in score_model(workspace, offline_pack.recogniser).items():
        assert (again.data, again.metrics()) == (trained[name].data, pack[name].metrics())

    scored = project.children(run["mlflow_run"])["score@ijbc"]
    assert scored.data.metrics["rank/1"] == run["summary"]["test_sets"]["ijbc"]["rank"]["1"]
    plots = {plot.path for plot in project.mlflow().list_artifacts(scored.info.run_id, "plots")}
    assert {"plots/ROC curve.png", "plots/CMC curve.png"} <= plots
    page = (root / "out/report/report-without-faces.html").read_text()
    assert all(f"<h3>{name} (" in page for name in SETS)
    git = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    seen = subprocess.run(git, cwd=root, capture_output=True, text=True, check=True).stdout
    assert "tests/" not in seen
    for text in (page, *((root / name).read_text() for name in ("params.yaml", "dvc.lock"))):
        assert "Private" not in text
        assert "Paired" not in text

    (root / "tests/ijb").rename(tmp_path / "away")
    assert project.ran("score@ijbc") == []
    crops = project.hashes()["out/test_sets/ijbc/prepared"]
    shutil.rmtree(root / "out/test_sets/ijbc")
    (root / ".dvc/cache/files/md5" / crops[:2] / crops[2:]).unlink()
    refused = project.call("run")
    assert refused.returncode
    assert "test_set@ijbc has to run" in " ".join(refused.stderr.split())
