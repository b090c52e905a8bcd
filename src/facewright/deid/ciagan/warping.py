"""Moves a face's pixels from one set of landmarks to another."""

from typing import cast

import cv2
import numpy as np
from scipy.spatial import Delaunay

from facewright.arrays import CROP_SIZE, FloatArray, IntArray
from facewright.deid.ciagan.drawing import FROM_BORDER, fixed_point, forehead, smoothstep
from facewright.models.landmarks68 import BROWS, JAW, POINTS

_PIXELS = np.dstack(np.meshgrid(*[np.arange(CROP_SIZE, dtype=np.float32)] * 2))
_FRAME = np.array([(x, y) for x in (-60, 56, 172) for y in (-60, 56, 172) if (x, y) != (56, 56)])
_REACH, _BORDER = 6.0, 8.0


def _along(points: range, count: int) -> FloatArray:
    """Give (count, 68) weights that trace a smooth line along some landmarks."""
    places = np.linspace(points[0], points[-1], count)[:, None]
    weights = np.exp(-((places - np.arange(POINTS)) ** 2)) * np.isin(np.arange(POINTS), points)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


# The landmarks themselves are too far apart and too noisy, and would ripple the cheek.
_OUTLINE = np.vstack([_along(JAW, 33), _along(BROWS, 12)])


def _vertices(shape: FloatArray) -> FloatArray:
    return np.vstack([shape, forehead(shape), _FRAME], dtype=np.float32)


def triangulate(shape: FloatArray) -> IntArray:
    """Cover the crop with (triangles, 3) corners, the outer ones first."""
    points = _vertices(shape)
    triangles = Delaunay(points).simplices.astype(np.int64)
    # On a turned head they overlap, and the last to be drawn, nearest the nose, is in front.
    return np.asarray(triangles[np.argsort(-abs(points[triangles, 0].mean(1) - shape[30, 0]))])


def _sample(image: FloatArray, places: FloatArray) -> FloatArray:
    return cast("FloatArray", cv2.remap(image, places, None, cv2.INTER_CUBIC, None, 1))


def warp(image: FloatArray, old: FloatArray, new: FloatArray, triangles: IntArray) -> FloatArray:
    """Carry each triangle of an image from its `old` corners to its `new` ones."""
    sources, corners = _vertices(old)[triangles], _vertices(new)[triangles]
    owner = np.zeros((CROP_SIZE, CROP_SIZE), np.uint8)
    for index, triangle in enumerate(fixed_point(corners)):
        cv2.fillConvexPoly(owner, triangle, index, cv2.LINE_8, 4)
    # A closed mouth's triangles have no area. The ridge maps them to their sources' middles.
    edges = corners - corners.mean(1, keepdims=True)
    spans = edges.mT @ edges + np.float32(0.05) * np.eye(2, dtype=np.float32)
    linear = np.linalg.solve(spans, edges.mT @ sources)
    offset = sources.mean(1, keepdims=True) - corners.mean(1, keepdims=True) @ linear
    across, down, start = np.hstack([linear, offset]).swapaxes(0, 1).take(owner, axis=1)
    return _sample(image, _PIXELS[..., :1] * across + _PIXELS[..., 1:] * down + start)


def move_outline(
    image: FloatArray, old: FloatArray, new: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Bend a photo so that its jaw and brows lie at `new`. Also give where it moved, from 0 to 1.

    The cheek's edge stays as sharp as it was, and no background has to be invented.
    """
    offsets = (_PIXELS[0, :, 0] - (_OUTLINE @ new)[..., None]) / np.float32(_REACH)
    across, down = np.exp(-(offsets**2) / 2).swapaxes(0, 1)
    nearness = down.T @ across
    shifts = np.dstack([down.T * shift @ across for shift in (_OUTLINE @ (old - new)).T])
    within = smoothstep(FROM_BORDER / np.float32(_BORDER))
    shifts *= (within * smoothstep(nearness / 2) / (nearness + 1e-6))[..., None]
    moved = smoothstep(3 * nearness - 0.2) * smoothstep(FROM_BORDER / 3)
    return image + moved[..., None] * (_sample(image, _PIXELS + shifts) - image), moved
