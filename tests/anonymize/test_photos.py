import csv
import json
import subprocess
import sys

import cv2
import numpy as np
import PIL.Image
import PIL.ImageCms
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.anonymize import painters, photo
from facewright.anonymize.painters import FILL, Target, paint
from facewright.anonymize.setup import choose_setup, load_tools
from facewright.errors import UserError
from facewright.models.boxes import Face

ANA, BEN = (0, 10, 16), (4, 135, 16)
SRGB = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()


def save(file, image, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(image).save(file, **options)
    return file


def load(file):
    return np.asarray(PIL.Image.open(file))


def concerns(result):
    return {look["concern"] for look in result["review"]}


@given(st.floats(-60, 110), st.floats(-60, 110), st.floats(1, 80), st.floats(1, 80))
def test_a_fill_takes_in_every_pixel_of_a_box_wherever_it_lies(x, y, width, height):
    image, box = np.zeros((70, 90, 3), np.uint8), np.float32([x, y, x + width, y + height])
    paint(image, [Target(Face(box, np.zeros((5, 2)), 1), box, 0, True)], None, ())
    rows, columns = np.mgrid[:70, :90] + 0.5
    across, down = abs(columns - x - width / 2), abs(rows - y - height / 2)
    assert (image[(across <= width / 2) & (down <= height / 2)] == FILL).all()
    assert not image[(across > width + 1) | (down > height + 1)].any()


@pytest.mark.parametrize("turns", range(4))
def test_faces_are_covered_whichever_way_up_the_photo_is(studio, run, tmp_path, turns):
    source = save(tmp_path / "in.png", np.rot90(studio.picture(ANA, BEN), turns))
    run(source, tmp_path / "out.png")
    out = np.rot90(load(tmp_path / "out.png"), -turns)
    assert studio.is_filled(out, *ANA[1:])
    assert studio.is_filled(out, *BEN[1:])
    assert (out == FILL).all(axis=2).mean() < 0.8


@pytest.mark.parametrize("left", [-24, -46, 194])
def test_a_face_partly_outside_the_photo_is_covered(studio, run, tmp_path, left):
    image = studio.picture((0, left, 10), (4, 80, 16))
    run(save(tmp_path / "in.png", image), tmp_path / "out.png")
    assert studio.is_filled(load(tmp_path / "out.png"), left, 10)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_a_sideways_phone_photo_comes_out_upright_with_no_metadata(studio, run, tmp_path, suffix):
    exif = PIL.Image.Exif()
    exif.update({0x0112: 6, 0x013B: "SECRET"})
    exif.get_ifd(0x8825)[0x0012] = "SECRET"
    stored = np.rot90(studio.picture(ANA, size_wh=(120, 144)))
    tags = {"comment": "SECRET", "xmp": b"SECRET", "icc_profile": SRGB + b"SECRET"}
    source = save(tmp_path / "in.jpg", stored, exif=exif, **tags)
    source.write_bytes(source.read_bytes() * 2)  # phones append previews and motion clips
    run(source, out := tmp_path / f"out{suffix}")
    assert studio.is_filled(load(out), *ANA[1:])
    assert load(out).shape == (144, 120, 3)
    assert b"SECRET" not in out.read_bytes()
    assert b"\xff\xd8\xff" not in out.read_bytes()[3:]
    assert not {0x0112, 0x8825} & set(PIL.Image.open(out).getexif())


def test_a_colour_profile_is_applied_unless_it_is_damaged(tmp_path):
    red = np.full((8, 8, 3), (255, 0, 0), np.uint8)
    swapped = SRGB.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    for profile, colour in [(swapped, (0, 0, 255)), (SRGB[:50], (255, 0, 0))]:
        image = photo.read_photo(save(tmp_path / "in.png", red, icc_profile=profile)).image
        assert image[0, 0] == pytest.approx(colour, abs=2)


@pytest.mark.parametrize(
    ("suffix", "kind"), [(".tif", "TIFF"), (".png", "PNG"), (".webp", "WEBP"), (".jpg", "MPO")]
)
def test_a_second_picture_in_a_file_is_left_out(studio, run, tmp_path, suffix, kind):
    first, second = (studio.picture((who, 10, 16), size_wh=(120, 144)) for who in (0, 4))
    more = {"format": kind, "save_all": True, "append_images": [PIL.Image.fromarray(second)]}
    result = run(save(tmp_path / f"in{suffix}", first, **more), out := tmp_path / f"out{suffix}")
    assert getattr(PIL.Image.open(out), "n_frames", 1) == 1
    assert studio.is_filled(load(out), *ANA[1:])
    assert ("first_frame_only" in concerns(result)) == (kind != "MPO")


def test_a_look_alike_does_not_pass_for_someone_who_consented(studio):
    setup = choose_setup("blur", "offline", None, [], None, False)
    tools, image, levels = load_tools(setup), studio.picture(ANA), setup.thresholds
    face = photo.search_photo(tools.scanner, image)[0].face
    own = tools.judge.embed(image, [face])
    verdicts = [
        tuple(np.concatenate(tools.judge.recognise(image, [face], own * (score + 1e-3))))
        for score in (levels.loose_neighbour, levels.neighbour, levels.same_person)
    ]
    assert verdicts == [(False, False), (False, True), (True, True)]


def test_the_input_is_not_taken_for_the_reference_photos(folder, run, tmp_path, monkeypatch):
    monkeypatch.chdir(folder / "trip")
    for source in (".", "ana.JPG"):
        with pytest.raises(UserError, match="holds the input"):
            run(source, tmp_path / "out.jpg", consented=[""])


def test_a_reference_photo_leaves_only_that_person_untouched(studio, run, tmp_path):
    source = save(tmp_path / "in.png", image := studio.picture(ANA, BEN))
    save(tmp_path / "agreed" / "ana.png", studio.people[0][2])
    result = run(source, tmp_path / "out.png", consented=[tmp_path / "agreed"])
    out = load(tmp_path / "out.png")
    assert (studio.features(out, *ANA[1:]) == studio.features(image, *ANA[1:])).all()
    assert studio.is_filled(out, *BEN[1:])
    assert result["left_visible"] == 1
    assert "left_visible" in concerns(result)
    stranger = save(tmp_path / "stranger.png", studio.people[7][0])
    assert run(source, tmp_path / "all.png", consented=[stranger])["left_visible"] == 0


@pytest.mark.parametrize(
    ("heads", "cause"), [((), "no clear face"), ((ANA, BEN), "more than one person")]
)
def test_an_unclear_reference_photo_is_refused(studio, run, tmp_path, heads, cause):
    reference = save(tmp_path / "reference.png", studio.picture(*heads))
    with pytest.raises(UserError, match=f"reference.png: .*{cause}"):
        run(reference, tmp_path / "out.png", consented=[reference])


@pytest.mark.parametrize("method", ["blur", "pixelate"])
def test_blur_and_pixelation_remove_the_detail(studio, run, tmp_path, method):
    source = save(tmp_path / "in.png", image := studio.picture(ANA))
    run(source, tmp_path / "out.png", method)
    before, after = (studio.features(of, *ANA[1:]) for of in (image, load(tmp_path / "out.png")))
    assert after.std() > 1
    assert abs(np.diff(after, axis=0)).mean() < abs(np.diff(before, axis=0)).mean() / 2


def test_a_face_that_still_matches_its_original_is_filled(studio, run, tmp_path, monkeypatch):
    monkeypatch.setitem(painters.PAINTERS, "blur", lambda image, target: True)
    result = run(save(tmp_path / "in.png", studio.picture(ANA)), tmp_path / "out.jpg", "blur")
    assert studio.is_filled(load(tmp_path / "out.jpg"), *ANA[1:])
    assert "filled_instead" in concerns(result)


def test_a_recogniser_with_no_stored_thresholds_needs_a_calibration(
    studio, run, tmp_path, offline_pack, orl_embeddings, orl_faces
):
    import onnx
    import pyarrow as pa
    import pyarrow.parquet as pq

    from facewright.ingest.embeddings import save_embeddings
    from facewright.models.packs import find_pack

    model = onnx.load(offline_pack.recogniser)
    model.doc_string = "another file, with the same weights"
    onnx.save(model, own := str(tmp_path / "own.onnx"))
    source = save(tmp_path / "in.png", studio.picture(ANA, BEN))
    agreed = [save(tmp_path / f"ana{shot}.png", studio.people[0][shot]) for shot in range(1, 8)]
    options = {"models": own, "consented": agreed}
    with pytest.raises(UserError, match="no thresholds are stored"):
        run(source, tmp_path / "out.png", **options)
    save_embeddings(tmp_path, orl_embeddings, find_pack(own).recogniser_fingerprint)
    pq.write_table(
        pa.table({"label": orl_faces.identities.astype(str)}), tmp_path / "faces.parquet"
    )
    assert run(source, tmp_path / "out.png", calibration=tmp_path, **options)["left_visible"] == 1
    with pytest.raises(UserError, match="another recogniser"):
        run(source, tmp_path / "other.png", "blur", calibration=tmp_path)


@pytest.fixture
def folder(studio, tmp_path):
    source, small = tmp_path / "in", studio.picture(ANA, size_wh=(120, 144))
    save(source / "trip" / "ana.JPG", small)
    save(source / "wall.png", studio.picture())
    (source / "cut.jpg").write_bytes((source / "trip" / "ana.JPG").read_bytes()[:900])
    (source / "notes.txt").write_text("SECRET")
    (source / "empty.mp4").touch()
    studio.film(source / "trip" / "ana.ts", [small] * 2)
    return source


def test_a_folder_gives_only_what_was_made_safe_and_lists_the_rest(folder, tmp_path):
    command = [sys.executable, "-m", "facewright", "anonymize", folder, tmp_path / "out", "--json"]
    done = subprocess.run([*command, "--models", "offline"], capture_output=True, check=True)
    result = json.loads(done.stdout)
    assert {file.name for file in (tmp_path / "out").rglob("*")} == {
        "trip",
        "ana.JPG",
        "ana.ts.mp4",
    }
    held = {file["path"]: file["reason"] for file in result["held_back"]}
    assert set(held) == {"wall.png", "cut.jpg", "notes.txt", "empty.mp4"}
    assert "no face" in held["wall.png"]
    assert (result["photos"], result["videos"], result["frames"]) == (1, 1, 2)


def test_a_photo_with_no_face_is_written_only_if_allowed(folder, run, tmp_path):
    assert run(folder / "wall.png", out := tmp_path / "wall.png")["held_back"]
    assert not out.exists()
    assert concerns(run(folder / "wall.png", out, allow_no_face=True)) == {"no_face"}
    assert (load(out) == load(folder / "wall.png")).all()


def test_a_folder_that_is_all_held_back_leaves_no_output(studio, run, tmp_path):
    save(tmp_path / "in" / "wall.png", studio.picture())
    assert run(tmp_path / "in", tmp_path / "out")["out"] is None
    assert not (tmp_path / "out").exists()


def test_inputs_are_never_overwritten(folder, run, tmp_path):
    (tmp_path / "link.png").symlink_to(folder / "wall.png")
    for out in (folder / "wall.png", tmp_path / "link.png"):
        with pytest.raises(UserError, match="already exists"):
            run(folder / "wall.png", out)
    for out in (folder, folder / "safe"):
        with pytest.raises(UserError, match="inside the source"):
            run(folder, out)


def test_an_interrupted_folder_leaves_nothing(folder, run, tmp_path, monkeypatch):
    def read(file, read=photo.read_photo):
        if file.name == "wall.png":
            raise KeyboardInterrupt
        return read(file)

    monkeypatch.setattr(photo, "read_photo", read)
    with pytest.raises(KeyboardInterrupt):
        run(folder, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [folder]


def test_a_detector_file_of_another_kind_is_refused(folder, run, tmp_path, offline_pack):
    for file in (offline_pack.recogniser, folder / "notes.txt", folder / "empty.mp4", "missing"):
        with pytest.raises(UserError, match="cannot be run as a CenterFace"):
            run(folder, tmp_path / "out", detector=file)


@pytest.mark.slow
def test_nineteen_in_twenty_crowd_faces_are_covered(test_data, run, tmp_path):
    run(test_data / "crowds", tmp_path / "out")
    shares = []
    for row in csv.DictReader((test_data / "crowds" / "boxes.csv").read_text().splitlines()):
        x, y, width, height = (int(row[key]) for key in ("x", "y", "width", "height"))
        if height >= 20:
            flat = (abs(load(tmp_path / "out" / row["file"]).astype(int) - FILL) <= 12).all(axis=2)
            face = np.zeros(flat.shape, np.uint8)
            cv2.ellipse(face, ((x + width / 2, y + height / 2), (width, height), 0), 1, -1)
            shares.append(flat[face > 0].mean())
            assert flat.mean() < 0.6
    assert np.mean(np.array(shares) >= 0.9) >= 0.95
