"""The 68 iBUG landmarks of aligned crops, by dlib's shape predictor."""

from functools import cache
from typing import Any

import cv2
import dlib
import numpy as np

from facewright.arrays import Crops, FloatArray
from facewright.models.align import TEMPLATE
from facewright.models.packs import installed

LICENCE = "dlib's 68-point shape predictor: non-commercial use only (trained on iBUG 300-W)"

POINTS = 68
JAW, BROWS, NOSE_BRIDGE, INNER_LIPS = range(17), range(17, 27), range(27, 31), range(60, 68)
_RUNS_MIRRORED = (
    *((16, 0), (26, 17), (27, 27), (28, 28), (29, 29), (30, 30), (35, 31)),
    *((45, 42), (47, 46), (39, 36), (41, 40), (54, 48), (59, 55), (64, 60), (67, 65)),
)
MIRRORED = np.concatenate([np.arange(first, last - 1, -1) for first, last in _RUNS_MIRRORED])
"""The point that each one becomes in a mirror."""

_WEIGHTS = "face_recognition_models/models/shape_predictor_68_face_landmarks.dat"
# The predictor was trained on the boxes of dlib's HOG detector, which lie here in an aligned crop.
_BOX_XYXY = (15, 26, 101, 112)
_MARGIN = 20
_TEMPLATE_POINTS = (slice(36, 42), slice(42, 48), slice(30, 31), slice(48, 49), slice(54, 55))
_FARTHEST_FROM_TEMPLATE = 12.0


@cache
def _predictor() -> Any:
    return dlib.shape_predictor(str(installed("face-recognition-models", _WEIGHTS)[0]))


def five_points(shapes: FloatArray) -> FloatArray:
    """Reduce (faces, 68, 2) landmarks to the eyes, nose tip and mouth corners."""
    return np.stack([shapes[:, points].mean(1) for points in _TEMPLATE_POINTS], axis=1)


def find_shapes(crops: Crops) -> FloatArray:
    """Give (faces, 68, 2) landmarks in the crops' pixels, or NaN where they miss the face.

    The predictor always answers. An answer far from where alignment put the features is wrong.
    """
    # It rounds to whole pixels, so it is given a crop of twice the size.
    box = dlib.rectangle(*(2 * (edge + _MARGIN) for edge in _BOX_XYXY))
    shapes = np.empty((len(crops), POINTS, 2), np.float32)
    for shape, crop in zip(shapes, crops, strict=True):
        grey = np.pad(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), _MARGIN, mode="edge")
        found = _predictor()(cv2.resize(grey, None, fx=2, fy=2), box)
        shape[:] = [(point.x, point.y) for point in found.parts()]
    shapes = (shapes - np.float32(0.5)) / 2 - _MARGIN
    astray = np.linalg.norm(five_points(shapes) - TEMPLATE, axis=2).mean(1)
    shapes[astray > _FARTHEST_FROM_TEMPLATE] = np.nan
    return shapes
