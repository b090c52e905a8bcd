"""CAST with the offline pack on the ORL faces."""

import itertools
import json

import cv2
import numpy as np
import pytest

from facewright.cleaning.calibration import calibration_note
from facewright.cleaning.cast import cast_round, clean_embeddings
from facewright.cleaning.config import CleanConfig, DeduplicateConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.duplicates import deduplicate
from facewright.cleaning.overlap import remove_overlap
from facewright.cleaning.pixels import pixel_difference
from facewright.cleaning.split import assign_roles, suggest_shares
from facewright.demo.noise import plant_noise
from facewright.demo.planting import Kind, Planting
from facewright.errors import UserError
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.photos import ingest_photos
from facewright.models.embed import Recogniser
from facewright.sources.listing import list_source


@pytest.fixture(scope="module")
def demo(tmp_path_factory, offline_pack):
    root = tmp_path_factory.mktemp("demo")
    source = root / "source"
    truth = plant_noise(source)
    listing = list_source(source)
    faces = ingest_photos(source, listing, root / "faces", offline_pack, IngestConfig(), b"a", 1)
    embeddings = embed_faces(faces, offline_pack.recogniser, 1)
    return faces, embeddings, truth


def clean_fully(faces, embeddings, roles):
    decisions, calibration = cast_round(faces, embeddings, roles, CleanConfig(), 1, None)
    decisions = deduplicate(
        faces, embeddings, decisions, DeduplicateConfig(), calibration.metrics()
    )
    return remove_overlap(embeddings, decisions, roles, calibration.metrics())


def score_of(faces, truth, decisions):
    names = dict(zip(faces.identities, faces.column("label").to_pylist(), strict=True))
    labels = [names[identity] for identity in decisions.identities]
    return truth.score(faces.column("path").to_pylist(), labels, decisions.kept)


def test_the_demos_noise_is_found(demo):
    faces, embeddings, truth = demo
    decisions = clean_fully(faces, embeddings, np.zeros(len(faces), np.int64))
    score = score_of(faces, truth, decisions)
    assert (score.outsiders, score.moved, score.copies) == ((24, 24), (16, 16), (8, 8))
    assert (score.splits_merged, score.wrong_merges) == (2, 0)
    assert score.moved_returned >= 14
    assert score.retention >= 0.99
    assert json.loads(json.dumps(score.to_json()))["copies"] == {"planted": 8, "found": 8}
    assert "24 of 24" in score.lines()[0]


@pytest.mark.parametrize("salt", range(4))
def test_the_demo_is_cleaned_whoever_is_held_out(demo, salt):
    faces, embeddings, truth = demo
    labels = np.unique(faces.identities, return_inverse=True)[1]
    faces = faces.relabel(np.random.default_rng(salt).integers(0, 2**63 - 1, 99)[labels])
    roles = assign_roles(faces.identities, suggest_shares(faces.identities))
    score = score_of(faces, truth, clean_fully(faces, embeddings, roles))
    assert score.purity >= 0.99
    assert score.retention >= 0.96
    assert score.wrong_merges == 0


def test_clean_photos_are_left_alone_however_alike(orl_faces, orl_embeddings):
    decisions = clean_fully(orl_faces, orl_embeddings, np.zeros(len(orl_faces), np.int64))
    assert np.array_equal(decisions.identities, orl_faces.identities)
    assert decisions.verified.mean() >= 0.995


def test_a_copy_filed_under_someone_else_is_moved_and_then_dropped(orl_faces, orl_embeddings):
    rows = np.append(np.arange(len(orl_faces)), 0)
    faces = orl_faces.select(rows).relabel(
        np.append(orl_faces.identities, orl_faces.identities[-1])
    )
    decisions = clean_fully(faces, orl_embeddings[rows], np.zeros(len(rows), np.int64))
    assert decisions.reasons[-1] == Reason.DUPLICATE
    assert decisions.compared_with[-1] == faces.column("face_id")[0].as_py()


def test_pixels_tell_a_shifted_recompressed_copy_from_another_shot(orl_faces):
    crops = orl_faces.crops(np.flatnonzero(orl_faces.identities == orl_faces.identities[0]))
    most = DeduplicateConfig().copy_difference
    for crop in crops:
        moved = cv2.warpAffine(crop, cv2.getRotationMatrix2D((50, 60), 2, 1.03), (112, 112))
        encoded = cv2.imencode(".jpg", moved * 0.8, (cv2.IMWRITE_JPEG_QUALITY, 50))[1]
        assert pixel_difference(crop, cv2.imdecode(encoded, cv2.IMREAD_COLOR)) < most
    assert min(itertools.starmap(pixel_difference, itertools.combinations(crops, 2))) > most
    assert pixel_difference(crops[0], np.zeros_like(crops[0])) > most


def test_planting_is_repeatable_and_file_numbers_do_not_show_it(demo, tmp_path):
    faces, _, truth = demo
    plant_noise(tmp_path / "again")
    hashes = list_source(tmp_path / "again")["sha256"].to_pylist()
    assert sorted(hashes) == sorted(faces.manifest["sha256"].to_pylist())
    numbers = np.array([int(path[-8:-4]) for path in truth.paths])
    assert abs(np.corrcoef(numbers, truth.planting.kinds != Kind.GOOD)[0, 1]) < 0.15


def test_scoring_counts_a_worked_example():
    good, copy = Kind.GOOD, Kind.EXACT_COPY
    # Person 0 has labels 0 and 1, person 1 has label 2, and person 2 is an outsider.
    photos, people, labels, kinds, identities, kept = np.array(
        [
            (0, 0, 0, good, 0, False),  # dropped, but its copy is kept
            (0, 0, 0, copy, 0, True),
            (1, 0, 1, good, 1, False),  # the split's second label is dropped
            (2, 1, 2, good, 2, True),
            (3, 1, 0, Kind.MOVED, 2, True),
            (4, 2, 2, Kind.OUTSIDER, 2, True),
        ]
    ).T
    planting = Planting(photos, people, labels, kinds, owners=np.array([0, 0, 1]))
    score = planting.score(identities, kept.astype(bool))
    assert (score.outsiders, score.moved, score.copies) == ((1, 0), (1, 1), (1, 1))
    assert (score.splits, score.splits_merged, score.good_lost_with_splits) == ((1, 1), 0, 1)
    assert (score.purity, score.retention) == pytest.approx((3 / 4, 2 / 3))
    assert planting.score(np.zeros(6, np.int64), np.ones(6, bool)).wrong_merges == 1


def test_the_order_of_the_rows_decides_nothing(demo):
    faces, embeddings, _ = demo
    roles = assign_roles(faces.identities, suggest_shares(faces.identities))
    labels, hashes = faces.identities, np.array(faces.column("sha256").to_pylist())

    def outcome(rows):
        decided = clean_fully(faces.select(rows), embeddings[rows], roles[rows])
        columns = hashes[rows], labels[rows], decided.reasons, decided.identities
        return sorted(zip(*columns, strict=True))

    rows = np.arange(len(faces))
    assert outcome(rows) == outcome(np.random.default_rng(0).permutation(rows))


@pytest.mark.parametrize("people", [1, 2, 5])
def test_a_few_people_are_cleaned_with_the_packs_stored_thresholds(
    orl_faces, orl_embeddings, offline_pack, people
):
    ids, owners = np.unique(orl_faces.identities, return_inverse=True)
    rows = np.append(np.flatnonzero(owners < people), np.flatnonzero(owners == 30)[0])
    labels = np.append(ids[owners[rows[:-1]]], ids[0])
    decisions, calibration = clean_embeddings(
        orl_embeddings[rows], labels, CleanConfig(), recogniser=offline_pack.recogniser_fingerprint
    )
    assert np.flatnonzero(~decisions.verified).tolist() == [len(rows) - 1]
    assert "stored" in calibration_note(calibration.metrics())
    assert sum(calibration.histograms()["Face to face"]["series"]["same label"]) >= 36 * people


@pytest.mark.parametrize("people", [4, 12])
@pytest.mark.parametrize("sight", ["static", "one face", "anybody"])
def test_a_teacher_that_sees_no_person_is_refused(orl_embeddings, offline_pack, people, sight):
    rng, faces = np.random.default_rng(0), 5 * people
    embeddings = orl_embeddings[rng.choice(1 if sight == "one face" else 398, faces)]
    if sight == "static":
        crops = rng.integers(0, 256, (faces, 112, 112, 3), np.uint8)
        embeddings = Recogniser(offline_pack.recogniser).embed(crops)
    fingerprint = offline_pack.recogniser_fingerprint
    with pytest.raises(UserError, match="cannot tell these people apart"):
        clean_embeddings(embeddings, np.arange(faces) // 5, CleanConfig(), recogniser=fingerprint)
