from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest

from facewright.errors import UserError
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces, load_embeddings, save_embeddings
from facewright.ingest.extract import extract
from facewright.ingest.photos import ingest_photos
from facewright.sources.listing import list_source


def test_every_orl_photo_is_nearest_to_its_own_person(orl_faces, orl_embeddings):
    assert (len(orl_faces), orl_faces.dropped()) == (398, {})
    nearest = (orl_embeddings @ orl_embeddings.T - 2 * np.eye(398)).argmax(axis=1)
    assert np.array_equal(orl_faces.identities[nearest], orl_faces.identities)


def test_every_file_is_one_row_with_a_face_or_a_reason(messy_source, offline_pack, ingest):
    faces = ingest(messy_source)
    rows = [(Path(row["path"]).name, row["reason"]) for row in faces.manifest.to_pylist()]
    assert sorted(rows) == [
        ("blank.png", "no_face"),
        ("cut.png", "corrupt"),
        ("gone.jpg", "unreadable"),
        ("good.PNG", None),
        ("huge.pgm", "too_large"),
        ("loose.png", "no_label"),
        ("notes.txt", "not_an_image"),
        ("page.jpg", "not_an_image"),
        ("sideways.jpg", None),
    ]
    upright, turned = embed_faces(faces, offline_pack.recogniser)
    assert upright @ turned > 0.99


def test_results_do_not_depend_on_the_number_of_workers(orl_source, offline_pack, ingest, contents):
    listing = list_source(orl_source).slice(0, 140)
    one, two = (ingest(orl_source, listing, workers) for workers in (1, 2))
    assert contents(one) == contents(two)
    model = offline_pack.recogniser
    assert np.array_equal(embed_faces(one, model, 1), embed_faces(two, model, 2))


@pytest.mark.parametrize("change", [Path.unlink, lambda file: file.write_text("other")])
def test_a_photo_changed_since_listing_stops_ingest(change, messy_source, offline_pack, tmp_path):
    listing = list_source(messy_source)
    change(messy_source / "Zoë Secret/good.PNG")
    with pytest.raises(UserError, match="after the source was listed") as caught:
        ingest_photos(messy_source, listing, tmp_path / "faces", offline_pack, IngestConfig(), b"")
    assert "Secret" not in str(caught.value)
    assert list(tmp_path.iterdir()) == [messy_source]


@pytest.mark.parametrize("zoom", [0.4, 2.5, 8])
def test_a_large_jpeg_gives_its_face_in_full_size_pixels(zoom, orl_source, offline_pack, tmp_path):
    original = orl_source / "person_03/0.png"
    photo = cv2.resize(cv2.imread(str(original)), None, fx=zoom, fy=zoom)
    canvas = np.full((1500, 2000, 3), 90, np.uint8)
    canvas[50 : 50 + photo.shape[0], 600 : 600 + photo.shape[1]] = photo
    cv2.imwrite(str(tmp_path / "large.jpg"), canvas)
    expected = extract(original.read_bytes(), offline_pack, "largest").landmarks
    found = extract((tmp_path / "large.jpg").read_bytes(), offline_pack, "largest").landmarks
    assert np.abs(found - (np.array(expected) * zoom + (600, 50) * 5)).mean() < 2.5 * zoom


def test_a_selection_gets_its_own_rows(orl_faces, orl_embeddings, offline_pack):
    for rows in (np.array([300, 5, 77]), np.array([], np.int64)):
        vectors = embed_faces(orl_faces.select(rows), offline_pack.recogniser)
        assert np.array_equal(vectors, orl_embeddings[rows])


def test_stored_embeddings_carry_their_model(orl_embeddings, tmp_path):
    save_embeddings(tmp_path, orl_embeddings, "abc")
    vectors, fingerprint = load_embeddings(tmp_path)
    assert isinstance(vectors, np.memmap)
    assert np.array_equal(vectors, orl_embeddings)
    assert fingerprint == "abc"
    with pytest.raises(UserError, match="no readable embeddings"):
        load_embeddings(tmp_path / "missing")


def test_a_source_that_has_gone_is_named(messy_source, ingest, tmp_path):
    listing = list_source(messy_source)
    messy_source.rename(tmp_path / "elsewhere")
    with pytest.raises(UserError, match="no such folder"):
        ingest(messy_source, listing)


def test_every_kind_and_size_of_photo_gives_the_same_face(
    orl_source, offline_pack, ingest, tmp_path
):
    photo, folder = PIL.Image.open(orl_source / "person_03/0.png"), tmp_path / "Ärger 写真"
    folder.mkdir()
    for name in ("a.png", "B.JPG", "фото.WebP", "c.bmp", "d.TIFF"):
        photo.save(folder / name)
    photo.convert("L").save(folder / "grey.pgm")
    photo.convert("CMYK").save(folder / "cmyk.jpeg")
    photo.convert("RGBA").save(folder / "alpha.png")
    cv2.imwrite(str(tmp_path / "deep.png"), np.asarray(photo).astype(np.uint16) * 257)
    (tmp_path / "deep.png").rename(folder / "deep.png")
    photo.reduce(3).save(folder / "thumbnail.png")
    photo.convert("L").resize((6660, 7514), PIL.Image.Resampling.NEAREST).save(folder / "50 MP.jpg")
    faces = ingest(tmp_path)
    assert (len(faces), faces.dropped()) == (11, {})
    vectors = embed_faces(faces, offline_pack.recogniser)
    assert (vectors @ vectors.T).min() > 0.96
