"""Group photos made by putting ORL portraits side by side."""

import itertools
import shutil
from unittest.mock import patch

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from facewright.cleaning.group_photos import EVIDENCE, ingest_and_match
from facewright.ingest import other_faces
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.photos import ingest_photos
from facewright.sources.listing import list_source

PEOPLE, SHOTS = 10, 6
GROUPS = {  # the people shown, the largest face first
    "person_01/behind a stranger.png": [31, 1],
    "person_02/behind a known person.png": [3, 32, 2],
    "person_03/behind a known person.png": [3, 32, 2],
    "person_04/absent.png": list(range(20, 40)),
    "person_05/absent among known people.png": [33, 6, 7],
    "lonely/nobody to vouch.png": [34, 35],
}
MENDED = ["person_01/behind a stranger.png", "person_02/behind a known person.png"]


def group_photo(orl_source, people):
    canvas = np.full((260, 240 + 150 * (len(people) - 1)), 60, np.uint8)
    for place, person in enumerate(people):
        photo = cv2.imread(str(orl_source / f"person_{person:02d}/6.png"), cv2.IMREAD_GRAYSCALE)
        photo = photo[32:-32, 32:-32]  # without its padding
        if place == 0:
            canvas[30:226, 30:191] = cv2.resize(photo, (161, 196))
        else:
            canvas[70:182, 110 + 150 * place :][:, :92] = photo
    return canvas


@pytest.fixture(scope="module")
def source(orl_source, tmp_path_factory):
    root = tmp_path_factory.mktemp("groups")
    for folder in sorted(orl_source.iterdir())[:PEOPLE]:
        later = shutil.ignore_patterns(f"[{SHOTS}-9].png")
        shutil.copytree(folder, root / folder.name, ignore=later)
    for path, people in GROUPS.items():
        (root / path).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(root / path), group_photo(orl_source, people))
    (root / "person_01/broken.png").write_bytes(b"no photo")
    return root


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def ingest(source, cache, offline_pack, tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("matched"), itertools.count()

    def ingest(listing=None, cache=cache, **settings):
        listing, out = listing or list_source(source), root / str(next(numbers))
        config = IngestConfig(shards=2, **settings)
        return ingest_and_match(source, listing, out, offline_pack, config, b"a", 1, cache)

    return ingest


def replaced(faces):
    rows = faces.manifest.filter(faces.manifest["match_score"].is_valid()).to_pylist()
    return {row["path"]: row for row in rows}


def files(faces):
    root = faces.store.root
    return {file.relative_to(root): file.read_bytes() for file in root.rglob("*.*")}


def with_column(listing, name, values):
    return listing.set_column(listing.column_names.index(name), name, values)


def test_the_labels_person_replaces_a_bystander_and_nobody_else_does(ingest):
    found = replaced(ingest()[0])
    assert sorted(found) == MENDED
    for path, row in found.items():
        left = 110 + 150 * (len(GROUPS[path]) - 1)
        assert all(left < x < left + 92 for x in row["landmarks"][::2])
        assert left < (row["box"][0] + row["box"][2]) / 2 < left + 92
        assert row["replaced_score"] < row["match_threshold"] < row["match_score"]


def test_only_those_rows_change_and_the_embeddings_are_those_of_the_stored_crops(
    ingest, source, cache, offline_pack, tmp_path
):
    faces, embeddings = ingest()
    config, listing = IngestConfig(shards=2), list_source(source)
    plain = ingest_photos(source, listing, tmp_path / "plain", offline_pack, config, b"a", 1, cache)
    others = pc.invert(pc.is_in(plain.manifest["path"], pa.array(MENDED)))
    assert faces.manifest.drop_columns(list(EVIDENCE)).filter(others) == plain.manifest.filter(
        others
    )
    assert faces.manifest["face_id"] == plain.manifest["face_id"]
    rows = np.arange(len(faces))
    changed = [
        new != old for new, old in zip(faces.encoded(rows), plain.encoded(rows), strict=True)
    ]
    assert sorted(faces.column("path").filter(changed).to_pylist()) == MENDED
    assert np.array_equal(embeddings, embed_faces(faces, offline_pack.recogniser, 1))


def test_only_misfits_are_searched_and_only_once(ingest, tmp_path):
    with patch.object(other_faces, "decode_image", wraps=other_faces.decode_image) as searched:
        fresh, _ = ingest(cache=tmp_path)
        first = searched.call_count
        again, _ = ingest(cache=tmp_path)
    assert 4 <= first == searched.call_count < len(fresh) / 4
    assert files(again) == files(fresh)


def test_the_setting_turns_it_off_and_the_cache_forgets_the_crowds(ingest, cache):
    ingest()
    assert list((cache / "other_faces").iterdir())
    assert not replaced(ingest(match_label=False)[0])
    assert not list((cache / "other_faces").iterdir())


def test_a_supplied_box_has_the_last_word(ingest, source):
    listing = list_source(source)
    boxes = [[30, 30, 191, 226] if p == MENDED[0] else None for p in listing["path"].to_pylist()]
    boxed = with_column(listing, "box", pa.array(boxes, listing["box"].type))
    assert list(replaced(ingest(boxed)[0])) == MENDED[1:]


def test_clustered_labels_replace_nothing(ingest, source):
    listing = list_source(source)
    assert not replaced(ingest(with_column(listing, "label", pa.repeat("", len(listing))))[0])


def test_labels_that_mean_nothing_replace_nothing(ingest, source):
    listing = list_source(source)
    shuffled = listing["label"].take(np.random.default_rng(0).permutation(len(listing)))
    faces, _ = ingest(with_column(listing, "label", shuffled))
    assert len(faces.manifest) == len(listing)
    assert not replaced(faces)
