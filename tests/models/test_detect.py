import csv
import subprocess
import sys
from importlib.metadata import distribution

import cv2
import dlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.models.align import TEMPLATE, align, crop_transform
from facewright.models.boxes import overlaps, suppress
from facewright.models.detect import load_detector
from facewright.models.pyramid import tiles


@pytest.fixture(scope="module")
def detector(offline_pack):
    return load_detector(offline_pack)


def scene(size_wh, *placed):
    """Paste (photo, zoom, left, top) on grey."""
    canvas = np.full((*size_wh[::-1], 3), 90, np.uint8)
    for photo, zoom, left, top in placed:
        small = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        canvas[top : top + small.shape[0], left : left + small.shape[1]] = small
    return canvas


def test_eyes_are_where_dlib_puts_them(detector, portraits):
    file = "face_recognition_models/models/shape_predictor_5_face_landmarks.dat"
    predict = dlib.shape_predictor(str(distribution("face-recognition-models").locate_file(file)))
    hog, errors = dlib.get_frontal_face_detector(), []
    for photo in portraits:
        for box in hog(photo, 0):
            corners = np.array([(point.x, point.y) for point in predict(photo, box).parts()])
            eyes = corners[[2, 3, 0, 1]].reshape(2, 2, 2).mean(axis=1)
            errors += list(np.linalg.norm(detector.main_face(photo).landmarks[:2] - eyes, axis=1))
    assert len(errors) > 60
    assert np.median(errors) < 2.5


@pytest.mark.parametrize("seed", range(8))
def test_stopping_early_gives_the_largest_of_all_faces(detector, portraits, seed):
    rng = np.random.default_rng(seed)
    zooms = rng.uniform(0.5, 1.1) * rng.uniform(0.85, 1.15, 3)
    people = rng.choice(40, 3, replace=False)
    image = scene((630, 240), *[(portraits[people[i]], zooms[i], 210 * i, 5) for i in range(3)])
    faces = detector.all_faces(image)
    assert len(faces) == 3
    assert np.array_equal(detector.main_face(image).landmarks, faces[0].landmarks)


def test_central_and_largest_are_different_choices(detector, portraits):
    image = scene((700, 300), (portraits[0], 1.5, 0, 10), (portraits[1], 0.5, 310, 105))
    assert detector.main_face(image, "largest").box_xyxy[2] < 240
    assert 310 < detector.main_face(image, "central").box_xyxy[0] < 350


@pytest.mark.parametrize("place", [(0, 0), (3934, 2926), (1130, 1700)])
def test_a_40_px_face_is_found_in_a_large_photo(detector, portraits, place):
    box = detector.main_face(portraits[4]).box_xyxy
    zoom = 40 / float(box[3] - box[1])
    found = detector.main_face(scene((4020, 3020), (portraits[4], zoom, *place)))
    assert overlaps(found.box_xyxy, (box * zoom + np.tile(place, 2))[None])[0] > 0.6


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_searching_a_large_photo_takes_little_memory(offline_pack):
    script = """
import re, numpy as np
from facewright.models.detect import load_detector
from facewright.models.packs import find_pack
peak = lambda: int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
detector, image = load_detector(find_pack("offline")), np.full((3000, 4000, 3), 90, np.uint8)
before = peak()
assert detector.main_face(image) is None
print((peak() - before) // 1024)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 80


def test_tight_crops_still_give_their_face(detector, orl_faces):
    for crop in orl_faces.crops(np.arange(0, 398, 10)):
        assert np.abs(detector.main_face(crop).landmarks - TEMPLATE).mean() < 5


@pytest.mark.parametrize("shape", [(1, 1), (13, 13), (14, 900), (900, 2), (200, 300)])
def test_an_empty_picture_of_any_shape_has_no_face(detector, shape):
    image = np.zeros((*shape, 3), np.uint8)
    assert detector.main_face(image) is None
    assert detector.all_faces(image) == []


def test_a_group_photo_gives_its_labelled_faces(detector, test_data):
    with (test_data / "crowds/boxes.csv").open() as file:
        boxes = np.array([row[1:] for row in csv.reader(file) if row[0] == "group_13.jpg"], "f4")
    boxes[:, 2:] += boxes[:, :2]
    image = cv2.imread(str(test_data / "crowds/group_13.jpg"), cv2.IMREAD_COLOR_RGB)
    matches = np.array([overlaps(face.box_xyxy, boxes) for face in detector.all_faces(image)])
    assert (matches > 0.5).sum(axis=0).tolist() == [1] * len(boxes) == [1] * len(matches)


@given(st.integers(0, 1000))
def test_transform_is_the_least_squares_similarity(seed):
    points = np.random.default_rng(seed).uniform(0, 500, (5, 2)).astype(np.float32)
    system = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, right, down = np.linalg.lstsq(np.array(system, float), TEMPLATE.ravel())[0]
    assert np.allclose(crop_transform(points), [[a, -b, right], [b, a, down]], atol=1e-4)


@pytest.mark.parametrize("zoom", [1, 3, 7])
def test_shrinking_a_large_face_averages_its_pixels(zoom):
    image = np.random.default_rng(0).integers(0, 256, (112 * zoom, 112 * zoom, 3), np.uint8)
    crop = align(image, ((TEMPLATE + 0.5) * (zoom - 1e-4) - 0.5).astype(np.float32))
    expected = image.reshape(112, zoom, 112, zoom, 3).mean(axis=(1, 3))
    assert np.abs(crop - expected).mean() < 1


@given(st.integers(0, 1000), st.integers(0, 40))
def test_suppression_matches_opencv(seed, count):
    rng = np.random.default_rng(seed)
    corners, sides = rng.uniform(0, 60, (count, 2)), rng.uniform(10, 50, (count, 2))
    scores = rng.uniform(0.1, 1, count).astype(np.float32)
    expected = cv2.dnn.NMSBoxes(np.hstack([corners, sides]).tolist(), scores.tolist(), 0, 0.4)
    assert list(suppress(np.hstack([corners, corners + sides]), scores, 0.4)) == list(expected)


@given(st.integers(12, 200), st.integers(12, 60))
def test_tiles_hold_every_window_once(length, tile):
    starts = [s + at for s, size in tiles(length, tile, overlap=11) for at in range(size - 11)]
    assert starts == list(range(length - 11))
