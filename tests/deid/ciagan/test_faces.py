import shutil
import subprocess
import sys

import numpy as np
import pytest

from facewright.deid.ciagan.drawing import (
    DRAWN,
    can_draw,
    draw_landmarks,
    face_scene,
)
from facewright.deid.ciagan.fitting import mirrored
from facewright.deid.ciagan.lighting import relight, to_log
from facewright.deid.ciagan.warping import move_outline, triangulate, warp
from facewright.deid.features import hides
from facewright.deid.generator import Generator
from facewright.deid.targets import keyed_secrets
from facewright.errors import UserError
from facewright.models.align import TEMPLATE
from facewright.models.embed import Recogniser
from facewright.models.landmarks68 import LICENCE, find_shapes, five_points


@pytest.fixture(scope="module")
def unseen(ciagan, orl_faces):
    crops = orl_faces.crops(ciagan[2])
    return crops, find_shapes(crops), orl_faces.identities[ciagan[2]]


@pytest.fixture(scope="module")
def drawer(ciagan):
    return Generator(ciagan[0])


def test_landmarks_agree_with_the_detectors_and_with_a_mirror(unseen):
    crops, shapes, _ = unseen
    assert np.linalg.norm(five_points(shapes) - TEMPLATE, axis=2).mean() < 4
    in_mirror = find_shapes(np.ascontiguousarray(crops[:6, :, ::-1]))
    assert np.linalg.norm(mirrored(in_mirror) - shapes[:6], axis=2).mean() < 2


def test_a_face_that_is_not_where_alignment_puts_it_has_no_landmarks(unseen):
    assert np.isnan(find_shapes(np.roll(unseen[0][:6], 22, axis=2))).all((1, 2)).sum() >= 4


def test_the_drawing_has_only_the_jaw_the_bridge_and_the_inner_lips(unseen):
    shape = unseen[1][0]
    others = shape + 9
    others[DRAWN] = shape[DRAWN]
    drawing = draw_landmarks(shape)
    assert np.array_equal(draw_landmarks(others), drawing)
    x, y = np.rint(shape).astype(int).clip(0, 111).T
    assert drawing[y, x][[2, 14, 28, 62]].min() > 0.3
    assert not drawing[y, x][36:48].any()


def test_the_papers_input_hides_the_features_and_keeps_the_forehead(unseen):
    for crop, shape in zip(*unseen[:2], strict=True):
        scene = face_scene(crop, shape)
        x, y = np.rint(shape[[19, 24, *range(27, 36), 39, 42, 48, 51, 54]]).astype(int).T
        assert np.abs(scene.canvas[y, x]).max() < 0.02
        upper = slice(int(shape[17:27, 1].min()) - 24)
        assert upper.stop > 3
        assert np.allclose((scene.canvas[upper] + 1) * 127.5, crop[upper], atol=1e-3)


def test_a_warp_carries_each_landmark_to_its_place(unseen):
    old, new = unseen[1][[0, 9]]
    places = np.dstack([*np.meshgrid(np.arange(112.0), np.arange(112.0))]).astype(np.float32)
    moved = {
        "mesh": (warp(places, old, new, triangulate(new)), range(17, 48)),
        "outline": (move_outline(places, new + np.float32([3, 0]), new)[0], [2, 3, 13, 14]),
    }
    for name, (sources, points) in moved.items():
        x, y = np.rint(new[points]).astype(int).T
        wanted = old[points] if name == "mesh" else new[points] + [3, 0]
        assert np.abs(sources[y, x] - wanted).mean() < 0.5, name


@pytest.mark.parametrize("skin", [(200, 150, 120), (90, 60, 45), (140, 140, 140)])
def test_a_new_face_takes_the_tone_of_the_rim_and_not_of_the_hair(skin):
    photo, rim = np.full((112, 112, 3), skin, np.float32), np.zeros((112, 112), np.float32)
    rim[20:100, 20:92] = 1
    rim[28:92, 28:84] = 0
    photo[:28, :50] = 12
    face = to_log(np.full((112, 112, 3), (180, 135, 115), np.float32))
    assert np.abs(relight(face, photo, rim)[45:85, 35:80] - skin).max() < 8


def test_no_pixel_of_the_features_reaches_the_result(drawer, unseen):
    crops, shapes, people = unseen
    targets, scribbled = drawer.targets(keyed_secrets(b"k", people)), crops.copy()
    for crop, points in zip(scribbled, np.rint(five_points(shapes)).astype(int), strict=True):
        (left, top), (right, bottom) = points.min(0), points.max(0)
        crop[top - 3 : bottom, left + 6 : right - 6] = (0, 255, 0)
    first, second = (drawer.replace(each, targets, shapes) for each in (crops, scribbled))
    assert not first.declined.any()
    assert np.array_equal(first.crops, second.crops)
    untouched = first.changed == 0
    assert untouched.mean() > 0.1
    assert np.array_equal(first.crops[untouched], crops[untouched])
    assert np.ptp(first.crops.astype(int), axis=3).max() <= 6  # ORL is grey


def test_the_mask_leaves_out_real_pixels_that_were_only_moved(drawer, unseen):
    crops, shapes, people = unseen
    new = drawer.replace(crops, drawer.targets(keyed_secrets(b"k", people)), shapes)
    # Beside the jaw, the photo is bent and not painted over.
    faces, beside = np.arange(len(crops))[:, None], np.rint(shapes[:, [1, 2, 14, 15]]).astype(int)
    x, y = beside.clip(0, 111).transpose(2, 0, 1)
    assert np.median(new.changed[faces, y, x]) == 1
    assert np.median(new.masks[faces, y, x]) < 0.5
    assert hides(new.masks, five_points(shapes)).all()


def test_one_person_stays_one_new_person(drawer, unseen, offline_pack):
    crops, shapes, people = unseen
    embed = Recogniser(offline_pack.recogniser).embed
    new, again = (
        embed(drawer.replace(crops, drawer.targets(keyed_secrets(key, people)), shapes).crops)
        for key in (b"one", b"two")
    )
    old, same = embed(crops), (people[:, None] == people) & ~np.eye(len(people), dtype=bool)
    usual = (old @ old.T)[same].mean()
    assert (new @ new.T)[same].mean() > usual - 0.02
    assert (new @ again.T)[same].mean() < (new @ new.T)[same].mean() - 0.02
    assert (new * old).sum(1).max() < usual - 0.02


def test_the_jaw_is_the_new_persons(drawer, unseen):
    crops, shapes, _ = unseen
    [code] = drawer.runtime.identities.code(drawer.targets([bytes(32)]))
    wide = shapes[0].copy()
    wide[:6, 0] -= 3
    wide[11:17, 0] += 3

    def width(shape):
        drawing = drawer.runtime._prior.scene(crops[0], shape, code).drawing
        return np.ptp(np.flatnonzero(drawing[70] > 0.3))

    assert abs(width(wide) - width(shapes[0])) <= 3


def test_a_single_target_looks_most_like_that_person(drawer, ciagan, unseen, offline_pack):
    faces, embeddings = ciagan[1]["faces"], ciagan[1]["embeddings"]
    centres = np.array(
        [embeddings[faces.identities == x].mean(0) for x in sorted({*faces.identities})]
    )
    crops, shapes = (np.repeat(each[:1], 30, axis=0) for each in unseen[:2])
    new = drawer.replace(crops, np.eye(30, dtype=np.float32), shapes).crops
    seen = Recogniser(offline_pack.recogniser).embed(new)
    scores = (seen - seen.mean(0)) @ (centres - centres.mean(0)).T
    assert (scores.argmax(1) == np.arange(30)).mean() > 0.5


def test_a_profile_or_a_face_without_landmarks_is_declined_and_not_passed_on(drawer, unseen):
    crops, shapes = unseen[0][:3], unseen[1][:3].copy()
    shapes[0] = np.nan
    shapes[1, 27:31, 0] = shapes[1, 2, 0]
    assert can_draw(shapes).tolist() == [False, False, True]
    for count in (2, 3):
        result = drawer.replace(crops[:count], drawer.targets([bytes(32)] * count), shapes[:count])
        assert result.declined.tolist() == [True, True, False][:count]
        assert np.ptp(result.crops[:2]) == 0


def test_the_card_states_the_landmarks_licence(drawer):
    assert drawer.card.details["licences"] == [LICENCE]
    assert "non-commercial" in LICENCE


@pytest.mark.parametrize("file", ["generator.onnx", "identities.npy", "prior.npz"])
@pytest.mark.parametrize("kept", [None, 0, 200])
def test_a_missing_or_cut_file_is_named(ciagan, tmp_path, file, kept):
    path = shutil.copytree(ciagan[0], tmp_path / "copy") / file
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=file):
        Generator(path.parent)


def test_running_needs_no_torch():
    modules = "facewright.deid.ciagan.runtime, facewright.deid.ciagan.bodies"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
