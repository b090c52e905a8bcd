"""`anonymize` with a generator that paints each identity as one colour, so that it can be read."""

import dataclasses
import json

import cv2
import numpy as np
import onnx
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facewright.anonymize import search, setup, smoothing, steadying
from facewright.anonymize.likeness import Judge
from facewright.anonymize.pasting import CROP, paste, surroundings
from facewright.anonymize.plan import Studied
from facewright.deid import generator as generators
from facewright.deid.card import Card
from facewright.deid.runtime import Replaced, Runtime
from facewright.errors import UserError
from facewright.models.align import TEMPLATE
from facewright.models.boxes import Face
from facewright.workspace.key import fingerprint

ANA, BEN = (0, 10, 16), (4, 135, 16)
FAINT, LIKELY = [[True], [False]], [[True], [True]]
MASK = cv2.GaussianBlur(np.pad(np.ones((88, 80), np.float32), ((24, 0), (16, 16))), (9, 9), 0)
MASK[MASK > 0.999] = 1


def drawn(crop, colour):
    return np.rint(crop + MASK[..., None] * (np.float32(colour) - crop)).astype(np.uint8)


class Colours(Runtime):
    def target(self, secret):
        return np.float32([250, *secret[:2]])

    def rotated(self, embeddings, key, version):
        return np.float32([[250, key[0], 100 * version]] * len(embeddings))

    def replace(self, crops, targets, shapes):
        new = np.array([drawn(*face) for face in zip(crops, targets, strict=True)])
        masks = MASK[None].repeat(len(new), 0)
        return Replaced(new, masks, masks, np.zeros(len(new), bool))


@pytest.fixture
def colours(tmp_path, monkeypatch, offline_pack):
    monkeypatch.setattr(generators, "_runtime", Colours)
    (folder := tmp_path / "G").mkdir()
    Card(method="iirc", target_dims=3, guide=offline_pack.recogniser_fingerprint).save(folder)
    return folder


@pytest.fixture
def pair(studio, tmp_path):
    PIL.Image.fromarray(studio.picture(ANA, BEN)).save(tmp_path / "in.png")
    return tmp_path / "in.png"


def load(file):
    return np.asarray(PIL.Image.open(file))


def colour_of(image, left, top):
    """Give the colour of the head placed there, whose nose must be all of it."""
    nose = image[top + 58 : top + 78, left + 36 : left + 56].astype(int)
    assert np.ptp(nose, axis=(0, 1)).max() < 10
    assert nose[0, 0, 0] > 230
    return nose[10, 10]


def placed(scale, angle, middle):
    points = (TEMPLATE @ [1, 1j] - 56 - 70j) * scale * np.exp(1j * angle) + middle
    return np.float32([points.real, points.imag]).T


def pasted(image, landmarks, colour):
    old, image = surroundings(image, landmarks), image.copy()
    paste(image, landmarks, old, drawn(old[CROP], colour), MASK)
    return image


@settings(max_examples=15, deadline=None)
@given(st.floats(0.35, 5), st.floats(-3.2, 3.2), st.floats(0, 400))
def test_no_pixel_of_a_face_of_any_size_is_left_and_none_far_from_it_changes(scale, angle, x):
    image = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    out = pasted(image, placed(scale, angle, x + 200j), 200)
    rows, columns = np.mgrid[:400, :400]
    at = (columns - x + 1j * (rows - 200)) / scale / np.exp(1j * angle) + 56 + 70j
    inner = (abs(at.real - 55.5) < 31) & (abs(at.imag - 69) < 36)
    assert (abs(out[inner].astype(int) - 200) <= 1).all()
    far = (abs(at.real - 55.5) > 58) | (at.imag < 4) | (at.imag > 134)
    assert np.array_equal(out[far], image[far])


@pytest.mark.parametrize("scale", [1, 4])
def test_there_is_no_seam_where_the_mask_runs_off_the_crop(scale):
    out = pasted(np.full((700, 700, 3), 100, np.uint8), placed(scale, 0, 350 + 350j), 160)
    below_the_mouth = out[350:, 350, 0].astype(int)
    assert (below_the_mouth[0], below_the_mouth[-1]) == (160, 100)
    assert abs(np.diff(below_the_mouth)).max() <= 12 / scale


def test_each_face_gets_a_fresh_identity_every_time(run, colours, pair, tmp_path):
    results = [run(pair, tmp_path / f"{n}.png", generator=colours) for n in range(2)]
    outputs = [load(tmp_path / f"{n}.png") for n in range(2)]
    assert len({tuple(colour_of(out, *at[1:])) for out in outputs for at in (ANA, BEN)}) == 4
    assert [results[0][key] for key in ("method", "identity", "key_fingerprint")] == [
        "iirc",
        "unlinkable",
        None,
    ]


def test_rotation_follows_a_key_of_which_only_the_fingerprint_is_told(run, colours, pair, tmp_path):
    (key := tmp_path / "key").write_text("S" * 32 + "\n")
    options = {"generator": colours, "identity": "rotation", "key": key, "rotation_version": 2}
    result = run(pair, tmp_path / "out.png", **options)
    assert colour_of(load(tmp_path / "out.png"), *ANA[1:]).tolist() == [250, ord("S"), 200]
    assert (result["pseudonymisation"], result["key_fingerprint"]) == (True, fingerprint(b"S" * 32))
    assert "SSSS" not in json.dumps(result)


def test_rotation_takes_the_default_packs_embeddings_though_another_recogniser_checks(
    run, colours, pair, offline_pack, tmp_path, monkeypatch
):
    model = onnx.load(offline_pack.recogniser)
    model.doc_string = "one with no stored thresholds"
    onnx.save(model, tmp_path / "other.onnx")
    default = dataclasses.replace(offline_pack, name="other", recogniser=tmp_path / "other.onnx")
    monkeypatch.setattr(setup, "find_pack", lambda _: default)
    Card(method="iirc", target_dims=3, guide=default.recogniser_fingerprint).save(colours)
    result = run(pair, tmp_path / "out.png", generator=colours, identity="rotation", models=None)
    assert (result["recogniser"], result["pseudonymisation"]) == ("offline", True)
    assert colour_of(load(tmp_path / "out.png"), *ANA[1:])[2] == 100


@pytest.mark.parametrize("fault", ["leaks", "declines", "misses the face", "finds no landmarks"])
def test_a_face_is_filled_where_the_generator(
    studio, run, colours, pair, tmp_path, monkeypatch, fault
):
    replace = Colours.replace

    def faulty(runtime, crops, targets, shapes):
        sound = replace(runtime, crops, targets, shapes)
        return {
            "leaks": sound._replace(crops=crops),
            "declines": sound._replace(declined=~sound.declined),
            "misses the face": sound._replace(masks=sound.masks * (np.arange(112) < 56)),
        }.get(fault, sound)

    monkeypatch.setattr(Colours, "replace", faulty)
    if fault == "finds no landmarks":
        monkeypatch.setattr(Colours, "shapes", lambda *_: np.full((1, 68, 2), np.nan))
    result = run(pair, out := tmp_path / "out.jpg", generator=colours)
    assert all(studio.is_filled(load(out), *at[1:]) for at in (ANA, BEN))
    assert result["filled_instead"] == result["faces"]


@pytest.mark.parametrize("suffix", [".png", ".mp4"])
@pytest.mark.parametrize(
    ("matches", "is_filled"),
    [([FAINT, FAINT], False), ([FAINT] * 3, True), ([LIKELY], True), ([FAINT, LIKELY], True)],
)
def test_only_a_faint_match_gets_another_identity_and_twice_at_most(
    studio, run, colours, tmp_path, monkeypatch, suffix, matches, is_filled
):
    source, out = (tmp_path / f"{name}{suffix}" for name in ("in", "out"))
    image = studio.picture(ANA, size_wh=(112, 144))
    PIL.Image.fromarray(image).save(source) if suffix == ".png" else studio.film(source, [image])
    verdicts, target, secrets = iter(matches), Colours.target, set()
    monkeypatch.setattr(Judge, "compare", lambda *_: np.array(next(verdicts, [[False]] * 2)))
    monkeypatch.setattr(Colours, "target", lambda self, x: secrets.add(x) or target(self, x))
    assert run(source, out, generator=colours)["filled_instead"] == is_filled
    assert len(secrets) == len(matches) + (not is_filled)
    written = load(out) if suffix == ".png" else studio.watch(out)[0]
    assert studio.is_filled(written, *ANA[1:]) == is_filled


def test_a_shaken_face_is_followed_and_its_cover_is_not_moved_for_it(monkeypatch):
    face = Face(np.float32([0, 0, 100, 100]), np.float32(TEMPLATE), 1)

    def placed_with(shake):
        seen = [face.shifted(shake * (-1) ** frame, 0) for frame in range(20)]
        rows = [smoothing.Sighting(n, n / 25, x, x.box_xyxy, True) for n, x in enumerate(seen)]
        targets = [row.target for row in smoothing.smooth(rows, 0, True)]
        lags = [
            abs(t.face.landmarks - x.landmarks).max() for t, x in zip(targets, seen, strict=True)
        ]
        return np.array(lags), np.array([target.reach_xyxy for target in targets])

    lags, covers = placed_with(9)
    assert lags.max() < 3.01
    assert np.median(placed_with(2)[0]) > 1.8, "a detector's jitter is still smoothed away"
    monkeypatch.setattr(smoothing, "_caught_up", lambda smoothed, _: smoothed)
    lags, as_before = placed_with(9)
    assert lags.max() > 8
    assert np.array_equal(covers, as_before)


@pytest.mark.parametrize("suffix", [".png", ".mp4"])
def test_an_upside_down_face_that_is_read_as_upright_is_drawn_upside_down(
    studio, run, colours, tmp_path, monkeypatch, suffix
):
    source, distinct = tmp_path / f"in{suffix}", search._distinct
    image = studio.picture(ANA, size_wh=(112, 144))[::-1, ::-1]
    PIL.Image.fromarray(image).save(source) if suffix == ".png" else studio.film(
        source, [image] * 2
    )

    def upright(face):
        points = placed(face.size / 90, 0, search.centre(face) + 8j)
        return Face(face.box_xyxy, points, min(face.score, 0.96))

    def misread(*given):
        return [x._replace(face=upright(x.face)) for x in distinct(*given)]

    def painted(out):
        assert not run(source, out, generator=colours)["filled_instead"]
        frames = [load(out)] if suffix == ".png" else studio.watch(out)
        return (np.abs(np.array(frames, int) - (250, 0, 0)) < 20).all(axis=3)

    monkeypatch.setattr(Colours, "target", lambda *_: np.float32([250, 0, 0]))
    expected = painted(tmp_path / f"read{suffix}")
    monkeypatch.setattr(search, "_distinct", misread)
    actual = painted(tmp_path / f"misread{suffix}")
    assert (actual & expected).sum() / (actual | expected).sum() > 0.85


def test_a_small_face_is_filled(studio, run, colours, tmp_path):
    PIL.Image.fromarray(studio.picture(ANA)).reduce(4).save(tmp_path / "in.png")
    assert run(tmp_path / "in.png", tmp_path / "out.png", generator=colours)["filled_instead"] == 1


def test_a_track_keeps_one_identity_and_is_filled_where_it_is_unseen(
    studio, run, colours, tmp_path, monkeypatch
):
    monkeypatch.setattr(steadying, "_SHORTEST_RUN", 3)
    images = [studio.picture(ANA, BEN) for _ in range(7)]
    images[4][16:128, 10:102] = 200
    run(studio.film(tmp_path / "in.mp4", images), out := tmp_path / "out.mp4", generator=colours)
    frames = studio.watch(out)
    # The last two frames are too few to show between a fill and the end.
    assert [studio.is_filled(frame, *ANA[1:]) for frame in frames] == [False] * 4 + [True] * 3
    ana = np.array([colour_of(frame, *ANA[1:]) for frame in frames[:4]])
    ben = np.array([colour_of(frame, *BEN[1:]) for frame in frames])
    assert max(np.ptp(ana, axis=0).max(), np.ptp(ben, axis=0).max()) < 8


def test_frames_between_two_that_are_declined_do_not_flash(
    studio, run, colours, tmp_path, monkeypatch
):
    images, replace = [studio.picture(ANA) for _ in range(5)], Colours.replace
    for index in (1, 3):
        images[index][36:46, 10:102] = 0  # a mark on the forehead

    def choosy(runtime, crops, targets, shapes):
        marked = (crops[:, :40, 40:72].max(axis=(2, 3)) < 15).any(axis=1)
        return replace(runtime, crops, targets, shapes)._replace(declined=marked)

    monkeypatch.setattr(Colours, "replace", choosy)
    run(studio.film(tmp_path / "in.mp4", images), out := tmp_path / "out.mp4", generator=colours)
    assert all(studio.is_filled(frame, *ANA[1:]) for frame in studio.watch(out))


def test_steadying_halves_jitter_and_follows_speech():
    seconds = np.arange(120) / 60
    lips = 4 * np.sin(2 * np.pi * 2 * seconds)[:, None, None] * np.ones((3, 2))
    noisy = lips + np.random.default_rng(0).normal(0, 1, lips.shape)
    track = list(map(Studied, range(120), seconds, noisy))
    smoothed = np.array([row.shape for row in steadying.steady(track)])
    assert (smoothed - lips).std() < 0.55 * (noisy - lips).std()


def test_options_that_do_not_go_together_are_refused(run, colours, pair, tmp_path):
    (short := tmp_path / "key").write_text("guessable")
    rotating = {"generator": colours, "identity": "rotation"}
    for cause, options in {
        "needs a generator: train one": {"method": "ciagan"},
        "its method is iirc, not blur": {"method": "blur", "generator": colours},
        "not a generator": {"generator": tmp_path},
        "needs an IIRC-GAN": {"identity": "rotation"},
        "serve --identity rotation": {"generator": colours, "key": short},
        "32 characters": rotating | {"key": short},
        "cannot be read": rotating | {"key": tmp_path / "none"},
        "from 1 to 10": rotating | {"rotation_version": 0},
        "a workspace's release": {"generator": colours, "identity": "per_person"},
        "--generator for bodies": {"masks": tmp_path},
    }.items():
        with pytest.raises(UserError, match=cause):
            run(pair, tmp_path / "out.png", **options)
    Card(method="iirc", target_dims=3, guide="another").save(colours)
    with pytest.raises(UserError, match="trained with another recogniser"):
        run(pair, tmp_path / "out.png", **rotating)
    assert not (tmp_path / "out.png").exists()
