"""The blanked face, against which the audit measures generators. Each has a mask of its own."""

import numpy as np

from facewright.arrays import CROP_SIZE, Crops, FloatArray

MID_GREY = 127.5

_CENTRE_XY = (55.5, 70.0)
_RADII_XY = (37.0, 44.0)
_SQUARENESS = 2.6
_SOFT_EDGE = 0.22


def _face_mask() -> FloatArray:
    """Give (112, 112) weights: 1 over the inner face, falling smoothly to 0 just outside it."""
    y, x = np.mgrid[:CROP_SIZE, :CROP_SIZE]
    across, down = np.abs(x - _CENTRE_XY[0]), np.abs(y - _CENTRE_XY[1])
    power = (across / _RADII_XY[0]) ** _SQUARENESS + (down / _RADII_XY[1]) ** _SQUARENESS
    inside = np.clip(1 - (power ** (1 / _SQUARENESS) - 1) / _SOFT_EDGE, 0, 1)
    return np.asarray(inside**2 * (3 - 2 * inside), np.float32)


def blank_faces(crops: Crops) -> Crops:
    """Fill the inner face with grey, which leaves the hair, the outline and the surroundings."""
    mask = _face_mask()[..., None]
    return np.asarray(np.rint(crops * (1 - mask) + MID_GREY * mask), np.uint8)
