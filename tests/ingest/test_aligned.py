"""Sources whose images are aligned crops already, and those that only have the size."""

import io
from unittest.mock import patch

import cv2
import numpy as np
import PIL.Image
import pyarrow.parquet as pq
import pytest

from facewright.cleaning.cast import cast_round
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.duplicates import deduplicate
from facewright.cleaning.ledger import make_ledger
from facewright.cleaning.overlap import remove_overlap
from facewright.data.crops import encode_crop
from facewright.data.recordio import RecordWriter
from facewright.ingest import aligned
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.folder import embed_source
from facewright.reports.gallery import closest_calls


@pytest.fixture(scope="module")
def crops(orl_faces):
    """The aligned JPEGs of six people, by path."""
    encoded = orl_faces.encoded(np.arange(len(orl_faces)))
    paths = (path.replace(".png", ".jpg") for path in orl_faces.column("path").to_pylist())
    return dict(sorted(zip(paths, encoded, strict=True))[:60])


def stored(faces):
    encoded = faces.encoded(np.arange(len(faces)))
    return dict(zip(faces.column("path").to_pylist(), encoded, strict=True))


def saved(crop, kind, mode, **options):
    file = io.BytesIO()
    PIL.Image.open(io.BytesIO(crop)).convert(mode).save(file, kind, **options)
    return file.getvalue()


def test_records_keep_their_bytes_and_only_a_sample_is_decoded(crops, ingest, tmp_path):
    payloads = [crop + bytes([copy]) for crop in crops.values() for copy in range(80)]
    with RecordWriter(tmp_path / "train.rec", tmp_path / "train.idx") as writer:
        for key, payload in enumerate(payloads):
            writer.write(key, [key // 800], payload)
    with patch.object(aligned, "sound_crop", wraps=aligned.sound_crop) as decode:
        faces = ingest(tmp_path / "train.rec", cache=tmp_path / "cache")
    assert decode.call_count == 64
    assert stored(faces) == {f"{key // 800}/{key}.jpg": crop for key, crop in enumerate(payloads)}
    assert faces.column("alignment").unique().to_pylist() == ["prealigned"]
    assert not list((tmp_path / "cache").rglob("*.arrow"))


def test_png_and_grey_crops_are_kept_and_a_photo_among_them_is_aligned(
    crops, orl_files, ingest, write_files, offline_pack, tmp_path
):
    crop = crops["person_01/0.jpg"]
    kinds = [("PNG", "RGB"), ("PNG", "L"), ("PNG", "RGBA"), ("JPEG", "L"), ("WEBP", "RGB")]
    files = {f"a/{mode}.{kind}": saved(crop, kind, mode) for kind, mode in kinds}
    faces = ingest(write_files(tmp_path, files | {"a/photo.png": orl_files["person_01/0.png"]}))
    found = stored(faces)
    assert found.pop("a/photo.png") == crop
    assert found == files
    vectors = embed_faces(faces, offline_pack.recogniser)
    assert (vectors @ vectors.T).min() > 0.98


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[32:144, 22:134]], ids=["whole", "close"])
def test_thumbnails_of_the_same_size_are_not_taken_for_aligned(
    view, orl_source, ingest, write_files, tmp_path
):
    files = {}
    for file in orl_source.glob("*/0.png"):
        thumbnail = cv2.resize(cv2.imread(str(file))[view], (112, 112))
        files[f"{file.parent.name}/0.jpg"] = encode_crop(thumbnail)
    source = write_files(tmp_path, files)
    assert ingest(source).column("alignment").unique().to_pylist() == ["detected"]
    assert stored(ingest(source, aligned=True)) == files


def test_aligned_crops_can_be_aligned_again(crops, ingest, write_files, tmp_path):
    faces = ingest(write_files(tmp_path, dict(list(crops.items())[:3])), aligned=False)
    assert faces.column("alignment").to_pylist() == ["detected"] * 3


def test_a_crops_exif_does_not_survive_its_pixels(crops, ingest, write_files, tmp_path):
    exif = PIL.Image.Exif()
    exif[0x010E] = "Zoe Secret"
    tagged = saved(crops["person_01/0.jpg"], "JPEG", "RGB", exif=exif)
    faces = ingest(write_files(tmp_path, {"a/0.jpg": tagged}))
    assert b"Zoe Secret" in stored(faces)["a/0.jpg"]
    # A release is made of crops that were decoded, replaced and encoded.
    assert b"Secret" not in encode_crop(faces.crops(np.array([0]))[0])


@pytest.fixture
def damaged(crops, write_files, tmp_path):
    """Three cut copies under one label, one under a label of its own, and one with no header."""
    cut = crops["person_01/0.jpg"][:2000]
    bad = {f"person_01/cut{n}.jpg": cut for n in range(3)} | {"alone/cut.jpg": cut}
    return write_files(tmp_path / "source", crops | bad | {"person_02/stub.jpg": cut[:30]})


def test_a_bad_jpeg_is_dropped_as_corrupt_by_cleaning(damaged, ingest, offline_pack):
    faces, config = ingest(damaged), CleanConfig()
    assert (len(faces), faces.dropped()) == (64, {"corrupt": 1})
    vectors, roles = embed_faces(faces, offline_pack.recogniser), np.zeros(64, np.int64)
    cut = np.array(["cut" in path for path in faces.column("path").to_pylist()])
    assert np.array_equal(~vectors.any(axis=1), cut)

    decisions, calibration = cast_round(faces, vectors, roles, config, 1, None)
    without = cast_round(faces.select(~cut), vectors[~cut], roles[~cut], config, 1, None)
    assert calibration.metrics() == without.calibration.metrics()
    decisions = deduplicate(faces, vectors, decisions, config, calibration.metrics())
    decisions = remove_overlap(vectors, decisions, roles, calibration.metrics())
    assert np.array_equal(decisions.kept, ~cut)
    assert make_ledger(faces, decisions, roles)["reason"].to_pylist().count("corrupt") == 5
    assert closest_calls(faces.manifest, decisions)["corrupt"].total == 4
    assert not faces.crops(np.flatnonzero(cut)).any()


def test_a_bad_jpeg_is_dropped_by_the_one_shot_command(damaged, offline_pack, tmp_path):
    result = embed_source(damaged, tmp_path / "out", offline_pack)
    assert (result.photos, result.faces, result.dropped) == (65, 60, {"corrupt": 5})
    assert np.load(tmp_path / "out/embeddings.npy").any(axis=1).sum() == 60
    assert "cut" not in str(pq.read_table(tmp_path / "out/faces.parquet")["path"].to_pylist())
