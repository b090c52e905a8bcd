"""Aligns a face to the 112x112 ArcFace template."""

from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from facewright.arrays import CROP_SIZE, FloatArray, Image

TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
"""Eyes, nose tip and mouth corners in the crop, from the picture's left to its right."""

# Linear interpolation skips too many pixels when it shrinks by more than this.
_ALIASES_BELOW = 0.7


def crop_transform(landmarks: FloatArray) -> NDArray[np.float64]:
    """Give the (2, 3) similarity transform that best maps (5, 2) landmarks onto the template."""
    # With points as complex numbers a similarity is z -> a z + b, fitted by least squares.
    source, target = landmarks @ np.array([1, 1j]), TEMPLATE @ np.array([1, 1j])
    centred = source - source.mean()
    a = np.vdot(centred, target) / np.vdot(centred, centred)
    b = target.mean() - a * source.mean()
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])


def crop_scale(landmarks: FloatArray) -> float:
    """Give the crop's pixels per pixel of the photo."""
    return float(np.hypot(*crop_transform(landmarks)[0, :2]))


def align(
    image: Image, landmarks: FloatArray, margin: int = 0, border: int = cv2.BORDER_CONSTANT
) -> Image:
    """Cut out the aligned crop. What lies outside the photo is black, as in InsightFace."""
    matrix, side = crop_transform(landmarks), CROP_SIZE + 2 * margin
    matrix[:, 2] += margin
    scale = float(np.hypot(*matrix[0, :2]))
    # A large face is warped at a multiple of the crop's size, and then averaged down.
    factor = 1 if scale >= _ALIASES_BELOW else int(np.ceil(1 / scale))
    matrix *= factor
    matrix[:, 2] += (factor - 1) / 2
    crop = cv2.warpAffine(image, matrix, (side * factor,) * 2, borderMode=border)
    return cast("Image", cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA))
