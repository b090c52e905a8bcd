import unicodedata

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facewright.attributes.attach import attach_attributes
from facewright.attributes.config import AttributesConfig
from facewright.attributes.labels import pin_labels
from facewright.attributes.matching import match_keys
from facewright.attributes.table import read_attributes, write_attributes
from facewright.models.align import TEMPLATE
from facewright.models.pose import _HEAD, head_pose

PHOTOS = ["Zoë/1.jpg", "ann/007.jpg", "ann/a.jpg", "ann/a.png", "bo/1.jpg", "more:cy/0042.JPG"]


def matches(keys, names):
    places = match_keys(pa.chunked_array([keys], pa.string()), pa.array(names, pa.string()))
    return [names[place] if place >= 0 else None for place in places]


@pytest.mark.parametrize(
    ("key", "photo"),
    [
        ("ann/a.png", "ann/a.png"),
        (".\\ANN\\A.PNG", "ann/a.png"),
        (unicodedata.normalize("NFD", "zoë/1.jpg"), "Zoë/1.jpg"),
        ("C:\\faces\\train\\bo\\1.jpg", "bo/1.jpg"),
        ("bo/1", "bo/1.jpg"),
        ("007.jpg", "ann/007.jpg"),
        ("7", "ann/007.jpg"),
        ("42.0", "more:cy/0042.JPG"),
        ("cy/0042.JPG", "more:cy/0042.JPG"),
        ("1.jpg", None),
        ("ann/a", None),
        ("eve/007.jpg", None),
        (None, None),
    ],
)
def test_a_key_matches_where_it_can_mean_only_one_photo(key, photo):
    assert matches([key], PHOTOS) == [photo]


def test_two_keys_never_share_a_photo():
    assert matches(["train/1.jpg", "val/1.jpg"], ["1.jpg"]) == [None, None]
    assert matches(["01", "1", "1"], ["1"]) == [None, "1", "1"]


@given(st.lists(st.text("aA0/\\. é1", max_size=5), unique=True), st.randoms())
def test_an_exact_key_always_finds_its_own_name(names, random):
    keys = random.sample(names, len(names))
    assert matches(keys, names) == keys


@pytest.fixture
def attach(tmp_path):
    manifest = pa.table(
        {
            "path": ["007/1.jpg", "007/2.jpg", "bo/bad.jpg", "bo/1.jpg"],
            "label": ["007", "007", "bo", "bo"],
            "reason": [None, None, "corrupt", None],
            "landmarks": [TEMPLATE.ravel(), None, None, None],
        }
    )

    def attach(*sheets, rows=slice(None)):
        files = [tmp_path / f"{number}.csv" for number in range(len(sheets))]
        for file, text in zip(files, sheets, strict=True):
            file.write_text(text)
        pq.write_table(manifest[rows], tmp_path / "manifest.parquet")
        return attach_attributes(
            tmp_path / "manifest.parquet", pin_labels(files, AttributesConfig())
        )

    return attach


def test_a_photos_row_wins_over_its_persons_and_over_what_is_measured(attach):
    attached = attach(
        "person,hat,site\n7,no,Oslo\nBO,no,\neve,no,Rome\n",
        "path,hat,yaw\n007/2.jpg,yes,70\nbo/bad.jpg,yes,\nbo/9.jpg,yes,\n007/1.jpg,,\n",
    )
    assert attached.attributes.select(["hat", "site", "yaw", "pose"]).to_pydict() == {
        "hat": ["no", "yes", "no"],
        "site": ["Oslo", "Oslo", None],
        "yaw": ["0", "70", None],
        "pose": ["frontal", "profile", None],
    }
    assert attached.unmatched.to_pydict() == {"sheet": ["0.csv", "1.csv"], "line": [4, 4]}
    assert len(attached.conflicts) == 0


def test_rows_that_disagree_leave_the_value_unknown_and_are_listed(attach):
    attached = attach("label,sex\nbo,m\n007,f\n", "label,gender\n007,female\nbo,f\n")
    assert attached.attributes["gender"].to_pylist() == ["female", "female", None]
    assert attached.conflicts["line"].to_pylist() == [2, 3]


@pytest.mark.parametrize(("rows", "faces"), [(slice(1, None), 2), (slice(2, 3), 0), (slice(0), 0)])
def test_aligned_crops_without_sheets_have_rows_but_no_attributes(attach, tmp_path, rows, faces):
    attributes = attach("path,hat\n", rows=rows).attributes
    write_attributes(tmp_path, attributes, len(attributes))
    assert read_attributes(tmp_path).shape == (faces, 0)


@given(st.floats(-75, 75), st.floats(-40, 40), st.floats(-170, 170))
def test_pose_is_recovered_from_a_head_seen_through_a_pinhole_camera(yaw, pitch, roll):
    turn = Rotation.from_euler("yxz", [-yaw, -pitch, roll], degrees=True).as_rotvec()
    camera = np.array([[2000.0, 0, 320], [0, 2000, 240], [0, 0, 1]])
    points = cv2.projectPoints(_HEAD, turn, np.array([0, 0, 40.0]), camera, None)[0]
    np.testing.assert_allclose(head_pose(points.reshape(1, 5, 2))[0], [yaw, pitch, roll], atol=2.5)


def test_the_template_is_frontal_and_the_nose_points_the_way():
    faces = np.stack([TEMPLATE] * 5)
    faces[1, 2, 0] += 8
    faces[2, 2, 1] -= 8
    faces[3], faces[4, 0] = 5, np.nan
    frontal, right, up, *undefined = head_pose(faces)
    assert np.abs(frontal).max() < 1
    assert min(right[0], up[1]) > 15
    assert np.isnan(undefined).all()
