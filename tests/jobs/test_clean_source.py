import shutil

import pyarrow as pa
import pytest

from facewright.errors import UserError
from facewright.export.originals import copy_photos
from facewright.jobs.clean import clean_source
from facewright.sources.listing import list_source


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def clean(source, out, **options):
    return clean_source(source, out, "offline", workers=1, **options)


@pytest.fixture(scope="module")
def source(orl_source, tmp_path_factory):
    """Six people, with a misfiled photo, a stranger, a copy, a lone photo and two useless files."""
    root = tmp_path_factory.mktemp("photos")
    for person in range(1, 7):
        skipped = shutil.ignore_patterns("[7-9].png")
        shutil.copytree(orl_source / f"person_0{person}", root / f"p{person}", ignore=skipped)
    (root / "who?").mkdir()
    shutil.copy(orl_source / "person_30/0.png", root / "who?/0.png")
    shutil.copy(orl_source / "person_02/7.png", root / "p1/0.png")
    shutil.copy(orl_source / "person_10/0.png", root / "p3/stranger.png")
    shutil.copy(root / "p4/1.png", root / "p4/copy.png")
    (root / "p5/notes.txt").write_text("notes")
    (root / "p5/empty.jpg").touch()
    return root


@pytest.fixture(scope="module")
def cleaned(source, tmp_path_factory):
    before = contents(source)
    result = clean(source, tmp_path_factory.mktemp("cleaned"))
    assert contents(source) == before
    return result


def test_every_file_has_a_row_and_the_planted_faults_are_found(source, cleaned):
    rows = {row["path"]: row for row in cleaned.decisions().to_pylist()}
    assert rows.keys() == contents(source).keys()
    assert {path: row["reason"] for path, row in rows.items() if row["reason"] != "kept"} == {
        "p1/0.png": "moved",
        "p3/stranger.png": "outlier",
        "p4/copy.png": "duplicate",
        "p5/empty.jpg": "not_an_image",
        "p5/notes.txt": "not_an_image",
        "who?/0.png": "unverified",
    }
    assert (rows["p1/0.png"]["label"], rows["p1/0.png"]["identity"]) == ("p1", "p2")
    assert sum(cleaned.kept_as.values()) + sum(cleaned.dropped.values()) == len(rows)


def test_kept_holds_separate_copies_under_their_identities(source, cleaned):
    kept = [row for row in cleaned.decisions().to_pylist() if row["kept"]]
    for row in kept:
        copy, original = cleaned.out / row["kept_path"], source / row["path"]
        assert copy.read_bytes() == original.read_bytes()
        assert not copy.samefile(original)
        if row["reason"] == "kept":
            assert row["kept_path"] == f"kept/{row['path']}"
    again = list_source(cleaned.outputs["kept"]).to_pylist()
    expected = {row["kept_path"]: row["identity"] for row in kept}
    assert {f"kept/{row['path']}": row["label"] for row in again} == expected


def test_the_report_shows_the_calls_and_nothing_of_a_workspace(cleaned):
    page = cleaned.outputs["report"].read_text()
    assert "p3/stranger.png" in page
    assert "data:image/png" in page
    assert "stored ones" in page
    assert "stored ones" in dict(cleaned.summary())["Thresholds"]
    assert not [word for word in ("held-out", "out/dataset", "student", "pipeline") if word in page]


def test_choices_change_the_kept_folder_and_wait_for_photos_that_are_gone(source, tmp_path):
    choices = tmp_path / "choices.csv"
    choices.write_text(
        "choice,path,other_label\nrelabel,p3/stranger.png,p6\nkeep,p1/0.png\ndrop,p2/1.png\n"
        "keep,p4/copy.png\nkeep,p4/1.png\ndrop,p2/deleted.png"
    )
    result = clean(source, tmp_path / "out", overrides=choices)
    kept = contents(result.outputs["kept"])
    assert {"p6/stranger.png", "p1/0.png", "p4/copy.png", "p4/1.png"} <= kept.keys()
    assert "p2/1.png" not in kept
    assert result.choices["unused"] == 1
    assert {group["attribute"] for group in result.retention} == {"pose"}


def test_an_archive_gives_the_same_decisions_and_photos(source, cleaned, tmp_path):
    result = clean(shutil.make_archive(tmp_path / "photos", "gztar", source), tmp_path / "out")
    assert result.decisions() == cleaned.decisions()
    assert contents(result.outputs["kept"]) == contents(cleaned.outputs["kept"])


def test_a_format_holds_the_kept_crops(source, cleaned, tmp_path):
    result = clean(source, tmp_path / "out", layout="recordio")
    assert result.decisions() == cleaned.decisions().drop_columns("kept_path")
    labels = list_source(result.outputs["kept"])["label"].to_pylist()
    assert sorted(labels) == sorted(result.decisions()["identity"].drop_null().to_pylist())


def test_photos_with_no_labels_are_sorted_into_people(source, tmp_path):
    (tmp_path / "flat").mkdir()
    for photo in source.glob("p[2456]/[0-4].png"):
        shutil.copy(photo, tmp_path / "flat" / f"{photo.parent.name}-{photo.name}")
    result = clean(tmp_path / "flat", tmp_path / "out")
    assert set(result.decisions()["label"].to_pylist()) == {""}
    people = [{file.name[:2] for file in of.iterdir()} for of in result.outputs["kept"].iterdir()]
    assert sorted(map(sorted, people)) == [["p2"], ["p4"], ["p5"], ["p6"]]


@pytest.mark.parametrize("photos", [2, 10])
def test_one_persons_folder_is_refused_and_leaves_nothing(orl_source, tmp_path, photos):
    (tmp_path / "one").mkdir()
    for photo in sorted(orl_source.glob("person_01/*"))[:photos]:
        shutil.copy(photo, tmp_path / "one")
    with pytest.raises(UserError, match="a folder for each person"):
        clean(tmp_path / "one", tmp_path / "out")
    assert [file.name for file in tmp_path.iterdir()] == ["one"]


def test_names_that_collide_or_are_unsafe_lose_no_photo(tmp_path):
    paths = ["a/x.jpg", "b/x.jpg", "c/X.JPG", "d/con.jpg", "e/" + "é" * 300 + ".jpg", "0/17"]
    photos = [b"\x89PNG" + path.encode() for path in paths]
    labels = pa.chunked_array([["../up"] * len(paths)])
    copies = copy_photos(pa.chunked_array([paths]), labels, photos, tmp_path / "kept")
    assert [(tmp_path / "kept" / copy).read_bytes() for copy in copies] == photos
    assert len({copy.lower() for copy in copies}) == len(paths)
    assert (copies[0], copies[-1]) == ("%2E.%2Fup/x.jpg", "%2E.%2Fup/17.png")
    assert list_source(tmp_path / "kept")["label"].to_pylist() == ["../up"] * len(paths)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("photos/new/out", "inside the source"),
        ("alias/out", "inside the source"),
        ("elsewhere/out", "inside the source"),
        ("elsewhere", "already exists"),
    ],
)
def test_mistakes_are_refused_before_the_work(source, tmp_path, out, message):
    shutil.copytree(source / "p1", tmp_path / "photos/p1")
    shutil.copytree(source / "p2", tmp_path / "elsewhere")
    (tmp_path / "photos/p2").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "alias").symlink_to(tmp_path / "photos")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(UserError, match=message):
        clean(tmp_path / "photos", tmp_path / out)
    assert set(tmp_path.rglob("*")) == before
