import numpy as np

from facewright.models.align import TEMPLATE
from facewright.models.masks import wear_masks


def grey(faces, level=160):
    return np.full((faces, 112, 112, 3), level, np.uint8)


def test_every_mask_hides_nose_mouth_and_chin_and_leaves_the_eyes():
    plain, marked = grey(100), grey(100)
    hidden = [*np.rint(TEMPLATE[2:]).astype(int), (56, 108)]
    for x, y in hidden:
        marked[:, y, x] = [160, 170, 150]  # as bright, so the mask is lit the same
    masked = wear_masks(plain, np.arange(100))
    assert (masked == wear_masks(marked, np.arange(100))).all()
    assert (masked[:, :53, 25:87] == 160).all()
    assert (plain == 160).all()


def test_a_mask_depends_on_its_own_seed_alone():
    seeds = np.array([5, 2**63 - 1, -3, 8])
    together = wear_masks(grey(4), seeds)
    assert (together[[3, 1]] == wear_masks(grey(2), seeds[[3, 1]])).all()
    assert len({face.tobytes() for face in together}) == 4
    assert wear_masks(grey(0), seeds[:0]).shape == (0, 112, 112, 3)
