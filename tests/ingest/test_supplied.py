"""Boxes and landmarks that come with a source."""

from unittest.mock import patch

import cv2
import numpy as np
import pyarrow as pa
import pytest

from facewright.data.crops import decode_crop
from facewright.ingest import extract as extracting
from facewright.ingest.extract import extract
from facewright.sources.listing import list_source


@pytest.fixture(scope="module")
def couple(orl_source):
    """A large face on the left, and a smaller one on the right."""
    left, right = (cv2.imread(str(orl_source / f"person_0{n}/0.png")) for n in (1, 2))
    photo = np.full((352, 600, 3), 90, np.uint8)
    photo[:, :312] = cv2.resize(left, None, fx=2, fy=2)
    photo[:176, 444:] = right
    return cv2.imencode(".png", photo)[1].tobytes()


def test_a_box_picks_its_face(couple, orl_files, offline_pack):
    alone = extract(orl_files["person_02/0.png"], offline_pack, "largest")
    assert extract(couple, offline_pack, "largest").box[2] < 312
    for box in ([480, 50, 565, 140], [450, -20, 620, 170]):
        found = extract(couple, offline_pack, "largest", box)
        assert np.abs(np.subtract(found.landmarks, alone.landmarks) - (444, 0) * 5).max() < 2


@pytest.mark.parametrize(
    "box", [[400, 220, 520, 340], [700, 0, 800, 99], [9, 9, 9, 9], [np.nan] * 4]
)
def test_a_box_with_no_face_in_it_takes_no_other(box, couple, offline_pack):
    assert extract(couple, offline_pack, "largest", box).reason == "no_face"


def test_landmarks_are_used_with_no_detector(orl_files, offline_pack):
    photo = orl_files["person_02/0.png"]
    detected = extract(photo, offline_pack, "largest")
    with patch.object(extracting, "shared_detector", side_effect=AssertionError):
        supplied = extract(photo, offline_pack, "largest", None, detected.landmarks)
    assert (supplied.alignment, supplied.score) == ("supplied", None)
    assert np.array_equal(decode_crop(supplied.crop), decode_crop(detected.crop))


@pytest.mark.parametrize("scale", [0, -1, 1 / 156, 10, np.nan])
def test_landmarks_that_cannot_be_a_face_are_a_reason(scale, orl_files, offline_pack):
    points = (np.array([61, 84, 95, 84, 78, 102, 64, 120, 92, 120]) * scale).tolist()
    found = extract(orl_files["person_02/0.png"], offline_pack, "largest", None, points)
    assert found.reason == "bad_landmarks"


def test_the_cache_tells_two_boxes_on_one_photo_apart(couple, ingest, write_files, tmp_path):
    source = write_files(tmp_path / "source", {"a/1.png": couple, "b/1.png": couple})
    listing = list_source(source)
    ingest(source, cache=tmp_path / "cache")
    boxes = pa.array([None, [480, 50, 565, 140]], listing["box"].type)
    listing = listing.set_column(listing.column_names.index("box"), "box", boxes)
    faces = ingest(source, listing, cache=tmp_path / "cache", shards=1)
    assert [box[0] > 444 for box in faces.column("box").to_pylist()] == [False, True]
