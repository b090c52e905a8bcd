import hmac

import numpy as np
import pytest

from facewright.deid import batches
from facewright.deid.candidate import make_candidate
from facewright.deid.generator import Generator
from facewright.deid.mask import face_mask
from facewright.deid.release import write_release
from facewright.deid.targets import keyed_secrets
from facewright.errors import UserError

KEY = b"a secret key for the tests only!"


def all_crops(faces):
    return faces.crops(np.arange(len(faces)))


def by_face_id(faces):
    encoded = faces.encoded(np.arange(len(faces)))
    return dict(zip(faces.column("face_id").to_pylist(), encoded, strict=True))


def stored_bytes(root):
    return b"".join(file.read_bytes() for file in sorted(root.rglob("*")) if file.is_file())


@pytest.fixture(scope="module")
def candidate(few, generator, tmp_path_factory):
    return make_candidate(few[0], generator, KEY, tmp_path_factory.mktemp("candidate") / "faces")


def test_mask_hides_brows_eyes_nose_and_mouth():
    assert (face_mask()[40:64, 27:85] == 1).all()
    assert (face_mask()[64:102, 34:78] == 1).all()


def test_no_pixel_of_the_inner_face_affects_the_candidate(few, generator, with_crops, tmp_path):
    faces = few[0]
    crops, inner = all_crops(faces), face_mask() == 1
    scrambled, repainted = crops.copy(), crops.copy()
    scrambled[:, inner] = np.random.default_rng(0).integers(0, 256, scrambled[:, inner].shape)
    repainted[:, :8] = 255 - repainted[:, :8]
    plain, without_face, other_hair = (
        by_face_id(make_candidate(with_crops(faces, each), generator, KEY, tmp_path / str(index)))
        for index, each in enumerate([crops, scrambled, repainted])
    )
    assert plain == without_face
    assert all(plain[face] != other_hair[face] for face in plain)


def test_surroundings_stay_and_a_grey_photo_stays_grey(few, generator):
    crops = all_crops(few[0])
    model = Generator(generator)
    new = model.replace(crops, model.targets(keyed_secrets(KEY, few[0].identities))).crops
    assert np.array_equal(new[:, face_mask() == 0], crops[:, face_mask() == 0])
    assert np.ptp(new, axis=3).max() <= 1


def test_target_is_the_hmac_of_the_identity_alone(generator):
    targets = Generator(generator).targets(keyed_secrets(KEY, [7, 8, 7]))
    bits = f"{int.from_bytes(hmac.digest(KEY, b'target' + bytes(1) + b'7', 'sha256')):0256b}"
    assert targets[0].tolist() == targets[2].tolist() == [2 * int(bit) - 1 for bit in bits[:48]]
    assert targets[0].tolist() != targets[1].tolist()


def test_another_key_changes_every_face(few, generator, candidate, tmp_path):
    other = by_face_id(make_candidate(few[0], generator, b"another", tmp_path / "other"))
    assert all(other[face] != crop for face, crop in by_face_id(candidate).items())


def test_candidate_follows_the_cleaned_identities(few, generator, candidate, tmp_path):
    faces = few[0]
    merged = faces.relabel(np.full(len(faces), faces.identities[0]))
    result = make_candidate(merged, generator, KEY, tmp_path / "merged")
    assert set(result.identities) == {faces.identities[0]}
    before, after = by_face_id(candidate), by_face_id(result)
    same = [before[face] == after[face] for face in faces.column("face_id").to_pylist()]
    assert same == (faces.identities == faces.identities[0]).tolist()


def test_workers_do_not_change_the_bytes(few, generator, candidate, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_FACES_PER_BATCH", 16)
    make_candidate(few[0], generator, KEY, tmp_path / "two", workers=2)
    assert stored_bytes(tmp_path / "two") == stored_bytes(candidate.store.root)


def test_release_keeps_pixels_and_grouping_and_nothing_else(few, candidate, tmp_path):
    release = write_release(candidate, KEY, tmp_path / "release")

    def people(faces):
        groups = [np.flatnonzero(faces.identities == each) for each in set(faces.identities)]
        return {frozenset(faces.encoded(rows)) for rows in groups}

    assert people(release) == people(candidate)
    assert release.manifest.column_names == ["face_id", "identity_id", "reason", "shard"]
    old = {*few[0].column("face_id").to_pylist(), *few[0].identities.tolist()}
    assert not old & {*by_face_id(release), *release.identities.tolist()}
    assert KEY not in stored_bytes(release.store.root) + stored_bytes(candidate.store.root)


def test_release_order_comes_from_the_key_alone(candidate, tmp_path):
    backwards = candidate.select(np.arange(len(candidate))[::-1])
    release = write_release(candidate, KEY, tmp_path / "a")
    write_release(backwards, KEY, tmp_path / "b")
    other = write_release(candidate, b"another", tmp_path / "c")
    assert stored_bytes(tmp_path / "a") == stored_bytes(tmp_path / "b")
    assert list(by_face_id(release).values()) != list(by_face_id(other).values())


def test_a_folder_that_is_no_generator_is_refused_and_nothing_is_written(few, tmp_path):
    with pytest.raises(UserError, match="not a generator"):
        make_candidate(few[0], tmp_path, KEY, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_no_faces_is_refused(few, generator, tmp_path):
    with pytest.raises(UserError, match="no faces"):
        make_candidate(few[0].select(np.arange(0)), generator, KEY, tmp_path / "out")
