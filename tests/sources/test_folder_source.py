import hashlib
import os

import pytest

from facewright.errors import UserError
from facewright.sources.listing import list_source


def make(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(path.encode())


def test_files_are_labelled_by_folder_and_litter_is_not_data(tmp_path):
    data = ["Ann/1.JPG", "Ann/notes.txt", "loose.png", "team/Zoe\u0308/2.jpeg"]
    make(tmp_path, *data, "Ann/.DS_Store", "Ann/Thumbs.db", "__MACOSX/Ann/1.jpg", "Ann/._1.JPG")
    make(tmp_path, "datasheet.md", "labels.csv")
    (tmp_path / "Ann/loop").symlink_to(tmp_path)
    listing = list_source(tmp_path).to_pydict()
    assert listing["path"] == data
    assert listing["label"] == ["Ann", "Ann", "", "team/Zoë"]
    assert listing["sha256"][:2] == [hashlib.sha256(b"Ann/1.JPG").hexdigest(), ""]


def test_an_export_gives_back_labels_that_no_folder_can_be_named_after(tmp_path):
    make(tmp_path, "a%2Fb/1.jpg", "c/1.jpg")
    (tmp_path / "labels.csv").write_text("class,label,folder\n0,a/b,a%2Fb\n")
    assert list_source(tmp_path)["label"].to_pylist() == ["a/b", "c"]


def test_an_edit_that_keeps_the_size_and_date_is_seen(tmp_path):
    source, cache = tmp_path / "photos", tmp_path / "cache"
    make(source, "a/1.jpg")
    list_source(source, cache)
    before = (source / "a/1.jpg").stat()
    while (source / "a/1.jpg").stat().st_ctime_ns == before.st_ctime_ns:
        (source / "a/1.jpg").write_bytes(b"another")
        os.utime(source / "a/1.jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list_source(source, cache)["sha256"][0].as_py() == hashlib.sha256(b"another").hexdigest()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("missing", "no such folder"),
        ("texts/a.pdf", "not a kind of source"),
        ("texts", "holds no photos"),
        ("texts/a.txt", "no column holds the paths"),
    ],
)
def test_a_source_without_photos_is_refused(tmp_path, source, expected):
    make(tmp_path, "texts/a.txt", "texts/a.pdf")
    with pytest.raises(UserError, match=expected):
        list_source(tmp_path / source)


def test_a_link_to_itself_costs_one_row_and_a_folder_icon_none(folder, load, expected):
    (folder / "1/loop.jpg").symlink_to("loop.jpg")
    (folder / "1/Icon\r").touch()
    assert load(folder) == expected | {"1/loop.jpg": ("1", "unreadable")}
