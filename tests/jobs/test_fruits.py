import json
import shutil

import cv2
import numpy as np
import pytest
from sklearn.metrics import roc_curve
from typer.testing import CliRunner

from facewright.cli.main import app
from facewright.errors import UserError
from facewright.evaluation.result import RESULT, Result
from facewright.ingest.folder import embed_source
from facewright.reports.charts import latency_chart, radar_chart

QUICK = ["evaluate.resamples=100", "evaluate.latency_images=2", "evaluate.min_group_people=2"]


def fruits(*arguments):
    command = ["evaluate", "fruits", *map(str, arguments)]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def as_json(*arguments):
    return json.loads(fruits(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def folder(orl_source, offline_pack, tmp_path_factory):
    """Six people, one photo with no face, two files that are not in the test, and a sheet."""
    root = tmp_path_factory.mktemp("fruits")
    people = sorted(person.name for person in orl_source.iterdir())[:6]
    for person in people:
        shutil.copytree(orl_source / person, root / "photos" / person)
    cv2.imwrite(str(root / "photos" / people[0] / "wall.png"), np.zeros((90, 90), np.uint8))
    shutil.copy(orl_source / people[0] / "0.png", root / "photos" / "stray.png")
    (root / "photos" / people[0] / "notes.txt").write_text("no photo")
    # The groups are arbitrary, and say nothing of the people.
    rows = (f"{person};{'FM'[at % 2]}\r\n" for at, person in enumerate(people))
    (root / "people.csv").write_text("Name;Sex\r\n" + "".join(rows))
    embed_source(root / "photos", root / "vectors", offline_pack, workers=1)
    return root


@pytest.fixture(scope="module")
def of_photos(folder):
    options = ["--attributes", folder / "people.csv", "--synthetic-masks", "--out", folder / "out"]
    return as_json(folder / "photos", *QUICK, *options, "--models", "offline", "--workers", 1)


@pytest.fixture
def vectors(tmp_path):
    random, people = np.random.default_rng(0), np.arange(60) // 6
    np.save(tmp_path / "e.npy", random.normal(size=(10, 8))[people] + random.normal(size=(60, 8)))
    (tmp_path / "l.txt").write_text("".join(f"person {person}\n" for person in people))
    return ["--embeddings", tmp_path / "e.npy", "--labels", tmp_path / "l.txt"]


def test_a_missed_face_counts_as_an_error_and_is_reported(of_photos):
    assert (of_photos["faces"], of_photos["failures"]) == (61, {"no_face": 1})
    assert of_photos["skipped"] == {"no_label": 1, "not_an_image": 1}
    assert of_photos["fnmr_at_fmr"]["1e-1"] == 10 / (5 * 45 + 55)
    assert of_photos["unmeasured"]["fnmr_at_fmr/1e-4"] == "too few pairs"
    assert of_photos["unmeasured"]["subsets/race"] == "absent"
    assert of_photos["latency_ms"] == of_photos["latency"]["median_ms"] > 0


def test_drawn_masks_make_real_faces_harder_to_match(of_photos):
    subsets = of_photos["subsets"]
    assert (
        subsets["synthetic_masked"]["fnmr_at_fmr"]["1e-2"] > subsets["all"]["fnmr_at_fmr"]["1e-2"]
    )
    assert of_photos["unmeasured"]["subsets/masked"] == "absent"


def test_the_output_of_embed_scores_as_its_photos_do(folder, of_photos):
    files = [folder / "vectors" / name for name in ("embeddings.npy", "faces.parquet")]
    options = [
        "--embeddings",
        files[0],
        "--labels",
        files[1],
        "--attributes",
        folder / "people.csv",
    ]
    found = as_json(*QUICK, *options)
    for key in ("fnmr_at_fmr", "failures", "skipped", "fairness"):
        assert found[key] == of_photos[key]
    for key, rates in found["subsets"]["gender_female"].items():
        assert rates == pytest.approx(of_photos["subsets"]["gender_female"][key])
    assert (found["latency_ms"], found["track"]) == (None, None)


def test_the_saved_result_holds_no_name_and_no_timing(folder, of_photos):
    saved = Result.load(folder / "out" / RESULT)
    assert saved.to_json().items() <= of_photos.items()
    text = json.dumps(saved.to_record())
    assert not any(name.name in text for name in (folder / "photos").iterdir())
    assert "_ms" not in text
    assert sorted(file.name for file in (folder / "out").iterdir()) == [
        *("accuracy-against-latency.png", "det-curve.png", "latency.json", RESULT, "subsets.png")
    ]


def test_charts_place_each_model_at_its_figures(folder, of_photos):
    models = {name: Result.load(folder / "out" / RESULT) for name in ("fast", "slow")}
    for result, ms in zip(models.values(), (9, 700), strict=True):
        result.figures["latency/median_ms"], result.about["cpu"] = ms, "a CPU"
    points = latency_chart(models, "1e-2").axes[0].containers
    error = of_photos["fnmr_at_fmr"]["1e-2"]
    assert [x[0].get_xydata().tolist() for x in points] == [[[9, error]], [[700, error]]]
    radar = radar_chart(models, "1e-2").axes[0]
    spokes = [x.get_text().replace(": ", "_").replace(" ", "_") for x in radar.get_xticklabels()]
    expected = [of_photos["subsets"][spoke]["fnmr_at_fmr"]["1e-2"] for spoke in spokes]
    assert [list(line.get_ydata()[:-1]) for line in radar.lines] == [expected] * 2


def test_a_sheet_names_the_rows_of_embeddings_by_number(vectors, tmp_path):
    rows = (f"{row},{'wild' if row % 3 else 'controlled'}\n" for row in reversed(range(61)))
    (tmp_path / "rows.csv").write_text("path,scenario\n" + "".join(rows))
    found = as_json(*vectors, "--attributes", tmp_path / "rows.csv")
    raw, people = np.load(tmp_path / "e.npy"), np.arange(60) // 6
    unit, wild = raw / np.linalg.norm(raw, axis=1, keepdims=True), np.arange(60) % 3 > 0
    same = people[wild, None] == people[~wild]
    fmr, tar, _ = roc_curve(same.ravel(), (unit[wild] @ unit[~wild].T).ravel())
    expected = 1 - tar[fmr <= 0.01].max()
    assert found["subsets"]["cross_scene"]["fnmr_at_fmr"]["1e-2"] == pytest.approx(expected)
    assert found["sheets"]["unmatched_rows"] == 1
    assert f"{expected:.2%}" in fruits(*vectors, "--attributes", tmp_path / "rows.csv").stdout


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("label,race\nperson 1,white\nperson 2,whtie\n", r'line 3: race "whtie".*race\.aliases'),
        ("label,age\nperson 1,300\n", 'line 2: age "300" is not from 0 to 120'),
        ("path,age\na.jpg,30\n", 'none of its 1 rows.*such as "0"'),
    ],
)
def test_a_sheet_that_would_lose_faces_is_refused(vectors, tmp_path, sheet, message):
    (tmp_path / "sheet.csv").write_text(sheet)
    with pytest.raises(UserError, match=message):
        fruits(*vectors, "--attributes", tmp_path / "sheet.csv", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_photos_without_labels_are_refused(orl_source):
    with pytest.raises(UserError, match="has no labels"):
        fruits(next(orl_source.iterdir()), "--models", "offline")


def test_one_person_gives_too_few_pairs(vectors, tmp_path):
    (tmp_path / "l.txt").write_text("Ann\n" * 60)
    assert as_json(*vectors, "--out", tmp_path / "out")["fnmr_at_fmr"] == {}
    assert "too few pairs" in fruits(*vectors).stdout
