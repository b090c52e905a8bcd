import hmac
from itertools import count

import cv2
import numpy as np
import pytest

from facewright.data.crops import encode_crop
from facewright.deid import batches, features
from facewright.deid.candidate import count_filled, in_order_of, make_candidate
from facewright.deid.config import CandidateConfig
from facewright.deid.generator import Generator
from facewright.deid.release import write_release
from facewright.deid.targets import keyed_secrets
from facewright.errors import UserError

KEY = b"a secret key for the tests only!"
PROFILE = np.float32([[60, 50], [68, 50], [88, 70], [62, 92], [69, 92]])


def all_crops(faces):
    return faces.crops(np.arange(len(faces)))


def by_face_id(faces):
    encoded = faces.encoded(np.arange(len(faces)))
    return dict(zip(faces.column("face_id").to_pylist(), encoded, strict=True))


def as_drawn(candidate):
    return by_face_id(candidate.select(np.asarray(candidate.column("filled").is_null())))


def stored_bytes(root):
    return b"".join(file.read_bytes() for file in sorted(root.rglob("*")) if file.is_file())


@pytest.fixture(scope="module")
def make(few, generator, offline_pack, tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("candidates"), count()

    def make(faces=few[0], key=KEY, workers=1, generator=generator, guide=None, **settings):
        out, config = root / str(next(numbers)), CandidateConfig(**settings)
        guide, embeddings = guide or offline_pack.recogniser, few[1][: len(faces)]
        return make_candidate(
            faces, embeddings, guide, offline_pack, generator, key, out, config, workers
        )

    return make


@pytest.fixture(scope="module")
def candidate(make):
    return make()


def test_secret_is_the_hmac_of_the_identity_alone():
    first, other, again = keyed_secrets(KEY, np.array([7, 8, 7]))
    assert first == again == hmac.digest(KEY, b"target\x007", "sha256") != other


def test_another_key_changes_every_face(make, candidate):
    first, other = as_drawn(candidate), as_drawn(make(key=b"another"))
    assert len(first.keys() & other.keys()) > 30
    assert not {*first.values()} & {*other.values()}


def test_candidate_follows_the_cleaned_identities(few, make, candidate):
    faces = few[0]
    merged = faces.relabel(
        np.where(np.arange(len(faces)) < 8, faces.identities[0], faces.identities)
    )
    before, after = as_drawn(candidate), as_drawn(make(merged))
    kept = faces.column("face_id").filter(faces.identities == merged.identities).to_pylist()
    both = before.keys() & after.keys()
    assert {face for face in both if before[face] == after[face]} == both & {*kept} != both


def test_workers_do_not_change_the_bytes(make, candidate, monkeypatch):
    monkeypatch.setattr(batches, "_FACES_PER_BATCH", 16)
    assert stored_bytes(make(workers=2).store.root) == stored_bytes(candidate.store.root)


def test_leaks_and_declined_faces_are_filled_and_counted(few, make, monkeypatch):
    originals, replace = all_crops(few[0]), Generator.replace

    def faulty(generator, crops, targets):
        new = replace(generator, crops, targets)
        new.crops[0], new.crops[5], new.declined[9] = originals[0], originals[6], True
        new.masks[12, :, :50] = 0
        return new

    monkeypatch.setattr(Generator, "replace", faulty)
    candidate = make()
    faces = in_order_of(few[0], candidate)
    reasons = faces.column("filled").to_pylist()
    assert reasons[0] == "matched_original"
    assert reasons[5] in ("matched_original", "matched_other_photo")
    assert (reasons[9], reasons[12]) == ("declined", "not_covered")
    assert (np.ptp(all_crops(faces), axis=(1, 2, 3)) == 0).tolist() == list(map(bool, reasons))
    assert count_filled(candidate)["filled"] == sum(map(bool, reasons)) < 8
    assert encode_crop(originals[6]) not in stored_bytes(candidate.store.root)


def test_crops_that_came_aligned_are_filled_if_turned_astray_or_faceless(
    few, make, with_crops, monkeypatch
):
    crops, detect = all_crops(few[0]), features.central_landmarks
    crops[1], crops[2], crops[3, 0, 0] = 90, np.roll(crops[2], 24, axis=1), (255, 0, 0)

    def with_a_profile(pack, image):  # ORL has none
        return PROFILE + 28 if (image == (255, 0, 0)).all(axis=2).any() else detect(pack, image)

    monkeypatch.setattr(features, "central_landmarks", with_a_profile)
    faces = in_order_of(few[0], with_crops(few[0], crops))
    reasons = in_order_of(faces, make(faces)).column("filled").to_pylist()
    assert reasons[1:4] == ["no_face", "not_covered", "too_turned"]
    assert reasons.count(None) > 38


def test_a_second_face_in_a_crop_turns_grey(few, make, with_crops):
    faces = few[0].select(np.arange(12))
    crops = all_crops(faces)
    crops[:4, :56, :40] = cv2.resize(crops[-1, :, 16:96], (40, 56), interpolation=cv2.INTER_AREA)
    candidate = in_order_of(faces, make(in_order_of(faces, with_crops(faces, crops))))
    drawn = np.asarray(candidate.column("filled").is_null())
    is_grey = np.abs(all_crops(candidate)[:, 18:44, 6:20].astype(int) - 128).max(axis=(1, 2, 3)) < 5
    assert drawn[:4].any()
    assert is_grey[drawn].tolist() == (np.arange(12) < 4)[drawn].tolist()


def test_unlinkable_faces_owe_nothing_to_the_key_and_share_no_id(make, tmp_path):
    first, second = (make(identity="unlinkable") for _ in range(2))
    assert not {*as_drawn(first).values()} & {*as_drawn(second).values()}
    release = write_release(first, KEY, tmp_path / "release")
    assert len(set(release.identities)) == len(release)
    assert release.manifest.column_names == ["face_id", "identity_id", "reason", "shard"]


def test_rotation_follows_looks_key_and_version_and_not_labels(few, make):
    rotated = as_drawn(make(identity="rotation"))
    relabelled = few[0].relabel(few[0].identities[::-1])
    assert len(as_drawn(make(relabelled, identity="rotation")).items() & rotated.items()) > 30
    for other in (
        make(key=b"another", identity="rotation"),
        make(identity="rotation", rotation_version=2),
    ):
        assert not {*as_drawn(other).values()} & {*rotated.values()}


def test_rotation_refuses_another_recogniser_than_the_guide(make, offline_pack):
    with pytest.raises(UserError, match="trained with another recogniser"):
        make(identity="rotation", guide=offline_pack.detector[0])


def test_release_keeps_pixels_and_grouping_and_nothing_else(few, candidate, tmp_path):
    release = write_release(candidate, KEY, tmp_path / "release")

    def people(faces):
        groups = [np.flatnonzero(faces.identities == each) for each in set(faces.identities)]
        return {frozenset(faces.encoded(rows)) for rows in groups}

    assert people(release) == people(candidate)
    old = {*few[0].column("face_id").to_pylist(), *few[0].identities.tolist()}
    assert not old & {*by_face_id(release), *release.identities.tolist()}
    assert KEY not in stored_bytes(release.store.root) + stored_bytes(candidate.store.root)


def test_release_order_comes_from_the_key_alone(candidate, tmp_path):
    faces = candidate
    release = write_release(faces, KEY, tmp_path / "a")
    write_release(faces.select(np.arange(len(faces))[::-1]), KEY, tmp_path / "b")
    other = write_release(faces, b"another", tmp_path / "c")
    assert stored_bytes(tmp_path / "a") == stored_bytes(tmp_path / "b")
    assert list(by_face_id(release).values()) != list(by_face_id(other).values())


def test_what_cannot_be_drawn_or_checked_is_refused_and_nothing_is_written(
    few, make, candidate, tmp_path
):
    before = set(candidate.store.root.parent.iterdir())
    for cause, given in {
        "not a generator": {"generator": tmp_path},
        "no faces": {"faces": few[0].select(np.arange(0))},
        "no other people": {"faces": few[0].select(np.arange(4))},
    }.items():
        with pytest.raises(UserError, match=cause):
            make(**given)
    assert set(candidate.store.root.parent.iterdir()) == before
