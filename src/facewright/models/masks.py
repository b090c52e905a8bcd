"""Draws synthetic face masks on aligned crops, for masked evaluation and for training."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facewright.arrays import CROP_SIZE, Crops, FloatArray, Image, IntArray
from facewright.models.align import TEMPLATE

_MIDDLE, _NOSE_TIP = TEMPLATE[2]
_COLOURS = np.array(
    [
        [150, 195, 225],  # surgical blue
        [120, 175, 215],
        [160, 210, 200],  # surgical green
        [235, 235, 238],
        [215, 215, 210],
        [35, 35, 40],
        [40, 50, 90],
    ]
)
_DYED_SHARE = 0.2
_SUBPIXEL_BITS = 3
_Y, _X = np.mgrid[:CROP_SIZE, :CROP_SIZE].astype(np.float32)

Points = NDArray[np.float64]


def _fixed_point(points: Points) -> NDArray[np.int32]:
    return np.asarray(np.rint(points * 2**_SUBPIXEL_BITS), np.int32)


def _rounded(corners: Points) -> Points:
    """Cut a polygon's corners twice, as in Chaikin's scheme."""
    for _ in range(2):
        edges = np.roll(corners, -1, axis=0) - corners
        corners = np.stack([corners + 0.2 * edges, corners + 0.8 * edges], axis=1).reshape(-1, 2)
    return corners


def _coverage(rng: np.random.Generator) -> FloatArray:
    """Give how much of each pixel the mask and its ear loops hide, from 0 to 1."""
    bridge = _NOSE_TIP - rng.uniform(10, 16)
    cheek, width, chin = bridge + rng.uniform(6, 13), rng.uniform(39, 45), rng.uniform(115, 122)
    jaw = width - rng.uniform(2, 8)
    right = np.array(
        [[12, bridge + 4], [width, cheek], [width, cheek + 8], [jaw, 98], [0.55 * jaw, chin - 4]]
    )
    corners = np.vstack([[0, bridge - 1], right, [0, chin], right[::-1] * [-1, 1]])
    loops = np.array(
        [[[width - 3, cheek + 3], [width + 7, cheek - 12]], [[jaw - 2, 97], [width + 6, 76]]]
    )
    tilt = rng.uniform(-0.05, 0.05)
    shear, shift = np.array([[1, tilt], [0, 1]]), [_MIDDLE + rng.uniform(-2, 2), 0]
    canvas = np.zeros((CROP_SIZE, CROP_SIZE), np.uint8)
    lines = _fixed_point(np.vstack([loops, loops * [-1, 1]]) @ shear + shift)
    cv2.polylines(canvas, list(lines), False, 200, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    outline = _fixed_point(_rounded(corners) @ shear + shift)
    cv2.fillPoly(canvas, [outline], 255, cv2.LINE_AA, _SUBPIXEL_BITS)
    return np.asarray(canvas / 255, np.float32)


def _fabric(rng: np.random.Generator) -> FloatArray:
    """Give (112, 112, 3) cloth that curves round a face: pleated, or with a middle seam."""
    colour = rng.uniform(30, 220, 3) if rng.random() < _DYED_SHARE else rng.choice(_COLOURS)
    across = (_X - _MIDDLE) / 45
    shade = 1 - 0.25 * across**2 + rng.uniform(-0.12, 0.12) * across - 0.004 * (_Y - _NOSE_TIP)
    if rng.random() < 0.6:
        shade -= 0.13 * ((_Y - 0.2 * (_Y - 84) * (1 - across**2)) / rng.uniform(7, 10) % 1) ** 3
    else:
        shade += rng.uniform(-0.07, 0.07) * np.tanh(25 * across)
    shade += 0.012 * rng.standard_normal(shade.shape, np.float32)
    return np.asarray(shade[..., None] * (colour + rng.uniform(-10, 10, 3)), np.float32)


def _wear_mask(crop: Image, rng: np.random.Generator) -> Image:
    cover = _coverage(rng)[..., None]
    # A mask is lit as the face is: a bright one would glow in a dark photo.
    light = np.clip(crop[40:80, 30:82].mean() / 130, 0.55, 1)
    return np.asarray(np.rint(crop + cover * (light * _fabric(rng) - crop)).clip(0, 255), np.uint8)


def wear_masks(crops: Crops, seeds: IntArray) -> Crops:
    """Give a copy of the crops with nose, mouth and chin covered. A seed decides a face's mask."""
    masked = np.empty_like(crops)
    for index, (crop, seed) in enumerate(zip(crops, seeds.astype(np.uint64), strict=True)):
        masked[index] = _wear_mask(crop, np.random.default_rng(seed))
    return masked
