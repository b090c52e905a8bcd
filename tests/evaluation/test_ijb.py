import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from facewright.errors import UserError
from facewright.evaluation import ijb
from facewright.evaluation.columns import read_columns
from facewright.evaluation.config import EvaluateConfig, Pooling
from facewright.evaluation.ijb_lists import _SIGHTINGS, read_ijb
from facewright.evaluation.result import RESULT, Result
from facewright.evaluation.templates import pool_templates
from facewright.ingest.extract import extract
from facewright.jobs import listed_vectors
from facewright.jobs.evaluate_lists import Stored, evaluate_ijb

QUICK = EvaluateConfig(resamples=100)
HEADER = "TEMPLATE_ID,SUBJECT_ID,FILENAME,SIGHTING_ID,FACE_X,FACE_Y,FACE_WIDTH,FACE_HEIGHT"
PEOPLE = 8
# Person, template and medium. Each person has a gallery template, and a probe with a video.
FACES = [(p, 10 + p, p) for p in range(PEOPLE)]
FACES += [(p, 900 - p, 100 * medium + p) for p in range(PEOPLE) for medium in (1, 2, 2)]
PAIRS = [(10 + a, 900 - b, int(a == b)) for a in range(PEOPLE) for b in range(PEOPLE)]
SCORES = np.linspace(0.1, 1, len(FACES)).round(3)


def write(file, rows, separator=" ", header=()):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join([*header, *(separator.join(map(str, row)) for row in rows), ""]))


def lay_out(root, nist=False, name="ijbc", points=None, boxes=None):
    folder, mark = root / ("protocols" if nist else "meta"), "G" if name == "ijbc" else "S"
    rows = [
        (template, person, f"img/{n}.png", medium, *(boxes[n] if boxes else [1, 2, 30, 40]))
        for n, (person, template, medium) in enumerate(FACES)
    ]
    write(folder / f"{name}_1N_gallery_{mark}1.csv", rows[: PEOPLE // 2], ",", [HEADER])
    write(folder / f"{name}_1N_gallery_{mark}2.csv", rows[PEOPLE // 2 : PEOPLE], ",", [HEADER])
    write(folder / f"{name}_1N_probe_mixed.csv", rows[PEOPLE:], ",", [HEADER])
    if nist:
        write(folder / f"{name}_11_{mark}1_{mark}2_matches.csv", [x[:2] for x in PAIRS], ",")
        return root
    rows = [(f"{n}.png", *(points[n] if points else range(10)), x) for n, x in enumerate(SCORES)]
    write(folder / f"{name}_name_5pts_score.txt", rows)
    write(folder / f"{name}_face_tid_mid.txt", [(f"{n}.png", *x[1:]) for n, x in enumerate(FACES)])
    write(folder / f"{name}_template_pair_label.txt", PAIRS)
    return root


@pytest.fixture
def stored(tmp_path):
    random = np.random.default_rng(0)
    centres = random.standard_normal((PEOPLE, 1, 512))[[person for person, *_ in FACES]]
    views = (centres + random.standard_normal((len(FACES), 2, 512))) * SCORES[::-1, None, None]
    np.save(tmp_path / "E.npy", np.float32(views).reshape(len(FACES), -1))
    return Stored(tmp_path / "E.npy", mirrored=True)


def score(root, model, **options):
    return evaluate_ijb(root, model, config=QUICK, workers=1, **options)


def published_scores(features, flip, norm, detector_score):
    """InsightFace's procedure, one template and one pair at a time."""
    vectors = np.float64(features[:, :512]) + flip * features[:, 512:]
    if not norm:
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    if detector_score:
        vectors *= SCORES[:, None]
    media = {}
    for (_, template, medium), vector in zip(FACES, vectors, strict=True):
        media.setdefault(template, {}).setdefault(medium, []).append(vector)
    sums = {key: sum(np.mean(x, axis=0) for x in one.values()) for key, one in media.items()}
    units = {key: vector / np.linalg.norm(vector) for key, vector in sums.items()}
    return [units[a] @ units[b] for a, b, _ in PAIRS]


@pytest.mark.parametrize("options", list(np.ndindex(2, 2, 2)))
@pytest.mark.parametrize("most_cells", [0, 1000])
def test_scores_equal_the_published_procedure(tmp_path, stored, monkeypatch, options, most_cells):
    monkeypatch.setattr(listed_vectors, "_ROWS_PER_BLOCK", 5)
    monkeypatch.setattr(ijb, "_MOST_CELLS", most_cells)
    protocol = read_ijb(lay_out(tmp_path))
    pooling = Pooling(**dict(zip(Pooling.model_fields, options, strict=True)))
    faces = listed_vectors.stored_vectors(stored.file, len(FACES), "", mirrored=True)
    found = ijb.compare_templates(protocol, pool_templates(protocol, faces, pooling).vectors)
    assert found.scores == pytest.approx(published_scores(np.load(stored.file), *options), abs=1e-6)
    assert [one.ranks.tolist() for one in found.searches] == [[1] * 4] * 2


@pytest.mark.parametrize("name", ["ijbb", "ijbc"])
def test_both_layouts_give_one_result(tmp_path, stored, name):
    pooling = Pooling(detector_score=False)
    ours = score(lay_out(tmp_path / "a", name=name), stored, pooling=pooling)
    assert ours == score(lay_out(tmp_path / "b", nist=True, name=name), stored)
    assert ours.about["test_set"] == name
    assert ours.estimates["tar_at_far/1e-2"] == "too few pairs"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(" ", "\t").lower(),
        lambda text: "Our copy, 2024\n\n" + text.replace("\n", "\n \n").rstrip(),
        lambda text: text.replace(",", ", "),
    ],
)
def test_lists_read_the_same_however_they_were_saved(tmp_path, stored, save):
    clean = score(lay_out(tmp_path), stored)
    for file in (tmp_path / "meta").iterdir():
        file.write_bytes(save(file.read_text()).encode())
    assert score(tmp_path, stored) == clean


def test_a_template_without_images_fails_to_enrol_and_is_reported(tmp_path, stored):
    write(lay_out(tmp_path) / "meta/ijbc_template_pair_label.txt", [*PAIRS, (10, 5000, 1)])
    vectors = np.load(stored.file)
    vectors[3], vectors[PEOPLE] = np.nan, np.inf
    np.save(stored.file, vectors)
    result = score(tmp_path, stored).to_json()
    assert (result["failed_faces"], result["failed_templates"]) == (2, 2)
    assert (result["failed_pairs"], result["people"]) == (PEOPLE + 1, PEOPLE)
    assert (result["tar_at_far"]["1e-1"], result["rank"]["20"]) == (7 / 9, 7 / 8)


def test_without_galleries_people_come_from_the_pairs_and_search_is_absent(tmp_path, stored):
    for file in lay_out(tmp_path).glob("meta/*.csv"):
        file.unlink()
    result = score(tmp_path, stored)
    assert (result.figures["people"], result.estimates["rank"]) == (PEOPLE, "absent")


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("template_pair_label.txt", lambda text: text + "10 900\n", "got 2: 10 900"),
        ("template_pair_label.txt", lambda text: text + "10 900 2\n", "invalid value '2'"),
        ("template_pair_label.txt", lambda text: text + "10  1\n", "row 65 .* empty cell"),
        ("template_pair_label.txt", lambda text: text + "-4 10 1\n", "template -4"),
        (
            "template_pair_label.txt",
            lambda text: "x" + text[2:],
            "invalid value 'x'",
        ),
        ("template_pair_label.txt", lambda _: "", "does not start with such rows"),
        ("face_tid_mid.txt", lambda text: text.split("\n", 1)[1], "32 rows, but .* has 31"),
        ("name_5pts_score.txt", lambda text: text.replace(" 0.1\n", " nan\n"), "row 1: the score"),
        ("1N_probe_mixed.csv", lambda text: text.replace("900,0", "900,1", 1), "template 900"),
        ("1N_probe_mixed.csv", lambda text: text.replace("SUBJECT", "X"), "no column SUBJECT_ID"),
        ("1N_gallery_G2.csv", None, "lacks the list ijbc_1N_gallery_G2"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, file, change, message):
    file = lay_out(tmp_path) / f"meta/ijbc_{file}"
    file.write_text(change(file.read_text())) if change else file.unlink()
    with pytest.raises(UserError, match=message):
        read_ijb(tmp_path)


def test_a_damaged_first_pair_is_not_taken_for_a_header(tmp_path):
    file = lay_out(tmp_path, nist=True) / "protocols/ijbc_11_G1_G2_matches.csv"
    file.write_text("#N/A" + file.read_text()[2:])
    with pytest.raises(UserError, match="'#N/A,900' is neither a header"):
        read_ijb(tmp_path)


def test_missing_images_stop_before_any_embedding(tmp_path, offline_pack):
    with pytest.raises(UserError, match="loose_crop: lacks 32 of the 32"):
        score(lay_out(tmp_path), offline_pack, save=tmp_path / "E.npy")
    assert [file.name for file in tmp_path.iterdir()] == ["meta"]


def test_nists_own_gallery_list_is_read(test_data):
    table = read_columns(test_data / "formats/ijbc_1N_gallery_G1.csv", _SIGHTINGS)
    assert (len(table), len(table["SUBJECT_ID"].unique())) == (5832, 1772)


@pytest.fixture(params=["orl", "lfw"])
def photos(request):
    """A real photo for each of FACES."""
    source = request.getfixturevalue("orl_source" if request.param == "orl" else "test_data")
    folders = sorted((source if request.param == "orl" else source / "lfw/images").iterdir())
    albums = [x for x in (sorted(folder.iterdir()) for folder in folders[:400]) if len(x) >= 8]
    return [albums[person].pop() for person, *_ in FACES]


def test_real_photos_are_recognised_in_both_layouts(tmp_path, photos, offline_pack):
    found = [extract(photo.read_bytes(), offline_pack, "central") for photo in photos]
    boxes = [(x, y, right - x, bottom - y) for x, y, right, bottom in (one.box for one in found)]
    lay_out(tmp_path / "a", points=[one.landmarks for one in found])
    lay_out(tmp_path / "b", nist=True, boxes=boxes)
    (tmp_path / "a/loose_crop").mkdir()
    for n, photo in enumerate(photos):
        cv2.imwrite(str(tmp_path / f"a/loose_crop/{n}.png"), cv2.imread(str(photo)))
    (tmp_path / f"a/loose_crop/{PEOPLE + 1}.png").write_bytes(b"not a picture")
    shutil.copytree(tmp_path / "a/loose_crop", tmp_path / "b/images/img")
    for root in (tmp_path / "a", tmp_path / "b"):
        result = score(root, offline_pack, save=root / "E.npy").to_json()
        assert (result["rank"]["1"], result["tar_at_far"]["1e-1"]) == (1, 1)
        assert (result["failures"], result["failed_templates"]) == ({"not_an_image": 1}, 0)
        again = score(root, Stored(root / "E.npy", mirrored=True)).to_json()
        assert again["threshold"] == pytest.approx(result["threshold"], abs=1e-3)


def test_the_command_prints_and_saves_one_result(tmp_path, stored):
    command = [sys.executable, "-m", "facewright", "evaluate", "ijb", "--root", lay_out(tmp_path)]
    command += ["--embeddings", stored.file, "--mirrored", "--no-norm", "--out", tmp_path / "out"]
    printed = json.loads(subprocess.check_output([*command, "--json"]))
    assert printed == Result.load(tmp_path / "out" / RESULT).to_json()
    assert (printed["tar_at_far"], printed["flip"], printed["norm"]) == ({"1e-1": 1}, "yes", "no")
