import numpy as np
import pytest

from facewright.deid.generator import Generator
from facewright.deid.iirc.rotation import VERSIONS, orthogonal_base, rotation
from facewright.errors import UserError


@pytest.mark.parametrize("dims", [32, 48, 128])
def test_every_version_keeps_angles_and_owes_nothing_to_the_original_on_average(dims):
    for version in VERSIONS:
        matrix = rotation(b"key", version, dims)
        np.testing.assert_allclose(matrix @ matrix.T, np.eye(dims), atol=1e-5)
        assert abs(np.trace(matrix)) / dims < 0.01


def test_the_base_is_near_a_hadamard_matrix():
    base = 8 * orthogonal_base(64, np.random.default_rng(0))
    signs = np.sign(base)
    assert np.median(np.abs(np.abs(base) - 1)) < 0.2
    # The noise can flip a sign on the diagonal.
    assert np.abs(signs @ signs.T - 64 * np.eye(64)).max() <= 8


def test_keys_and_versions_give_unrelated_rotations():
    matrices = np.array([rotation(key, v, 48) for key in (b"a", b"b") for v in VERSIONS])
    cosines = np.einsum("aij,bij->ab", matrices, matrices) / 48
    assert np.abs(cosines - np.eye(20)).max() < 0.1
    assert np.array_equal(rotation(b"a", 1, 48), matrices[0])


@pytest.mark.parametrize("version", [0, 11])
def test_there_are_ten_versions(version):
    with pytest.raises(ValueError, match="1 to 10"):
        rotation(b"key", version, 48)


def test_pseudonyms_keep_the_angles_of_identities_and_the_length_of_signs(generator, few):
    runtime = Generator(generator).runtime
    own, rotated = runtime.maps.identities(few[1]), runtime.rotated(few[1], b"key", 3)
    np.testing.assert_allclose(rotated @ rotated.T, own @ own.T, atol=1e-3)
    np.testing.assert_allclose((rotated**2).sum(1), 48, rtol=1e-4)
    assert abs((own * rotated).sum(1).mean()) / 48 < 0.1
    with pytest.raises(UserError, match="128 numbers"):
        runtime.rotated(few[1][:, :64], b"key", 3)
