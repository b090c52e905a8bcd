"""What the generator is shown of a photo: a line drawing, and the background."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from facewright.arrays import CROP_SIZE, BoolArray, FloatArray, Image
from facewright.deid.mask import MID_GREY
from facewright.models.landmarks68 import INNER_LIPS, JAW, NOSE_BRIDGE

DRAWN = np.array([*JAW, *NOSE_BRIDGE, *INNER_LIPS])
"""The landmarks that give pose and expression. Eyes, brows and nostrils would give the person."""

_FRACTION_BITS = 4
_BROW_ARCH = [26, 25, 24, 19, 18, 17]
_ABOVE_BROWS = np.array([13, 20, 23, 23, 20, 13], np.float32)
_OUTWARDS = np.array([1, 0.7, 0.2, -0.2, -0.7, -1], np.float32)
_FEATHER = 4.5
_MOST_TURNED = 0.95
_AT_BORDER = np.minimum(np.arange(CROP_SIZE), np.arange(CROP_SIZE)[::-1]).astype(np.float32)
FROM_BORDER = np.minimum.outer(_AT_BORDER, _AT_BORDER)
"""(112, 112) each pixel's distance from the crop's edge."""


class Scene(NamedTuple):
    """One crop as the generator gets it. Each part is (112, 112) or (112, 112, 3)."""

    drawing: FloatArray
    """From 0 to 1."""
    canvas: FloatArray
    """Pixels from -1 to 1. Where the mask is 1 they are grey, or a sketch of the new face."""
    mask: FloatArray
    """Where the generator paints, from 0 to 1."""
    changed: FloatArray
    """The mask, and whatever else of the canvas is not as in the photo."""


def network_inputs(scenes: list[Scene]) -> dict[str, FloatArray]:
    """Stack scenes channels first, under the names of the generator's arguments."""
    drawings, canvases, masks, _ = map(np.stack, zip(*scenes, strict=True))
    canvases = np.ascontiguousarray(canvases.transpose(0, 3, 1, 2))
    return {"drawing": drawings[:, None], "canvas": canvases, "mask": masks[:, None]}


def fixed_point(points: FloatArray) -> NDArray[np.int32]:
    """Give points as OpenCV draws them between pixels, with `shift=4`."""
    return np.asarray(np.rint(points * 2**_FRACTION_BITS), np.int32)


def smoothstep(values: NDArray[np.floating]) -> FloatArray:
    """Rise from 0 at 0 to 1 at 1, with no corner."""
    values = values.clip(0, 1)
    return np.asarray(values * values * (3 - 2 * values))


def can_draw(shapes: FloatArray) -> BoolArray:
    """Say which (faces, 68, 2) landmarks were found, on a head that shows both of its cheeks."""
    left, right, nose = shapes[:, 2, 0], shapes[:, 14, 0], shapes[:, 29, 0]
    sideways = np.abs(2 * nose - left - right) < _MOST_TURNED * (right - left)
    return np.asarray(sideways & np.isfinite(shapes).all((1, 2)))


def draw_landmarks(shape: FloatArray) -> FloatArray:
    """Draw the jaw, the bridge of the nose and the inner lips."""
    lines = np.zeros((CROP_SIZE, CROP_SIZE), np.uint8)
    for part, closed in ((JAW, False), (NOSE_BRIDGE, False), (INNER_LIPS, True)):
        cv2.polylines(
            lines, [fixed_point(shape[part])], closed, 255, 1, cv2.LINE_AA, _FRACTION_BITS
        )
    return np.asarray(lines / np.float32(255))


def forehead(shape: FloatArray) -> FloatArray:
    """Give six points that close the jaw's outline above the brows."""
    # A turned head's far brow ends at its edge, and there the outline must lean inwards.
    temples = np.array([shape[16, 0] - shape[26, 0], shape[17, 0] - shape[0, 0]])
    sideways = _OUTWARDS * np.repeat((0.6 * temples - 3).clip(-4, 5), 3)
    return np.asarray(shape[_BROW_ARCH] + np.stack([sideways, -_ABOVE_BROWS], axis=1))


def depth_in_face(shape: FloatArray) -> FloatArray:
    """Give each pixel's distance from the face's outline: positive inside, and 0 outside."""
    # At twice the size, so that a video's outline does not move in whole pixels.
    inside = np.zeros((2 * CROP_SIZE,) * 2, np.uint8)
    hull = cv2.convexHull(fixed_point(2 * np.vstack([shape, forehead(shape)]) + 0.5))
    cv2.fillConvexPoly(inside, hull, 1, cv2.LINE_8, _FRACTION_BITS)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, cv2.DIST_MASK_5).clip(max=4 * CROP_SIZE)
    return np.asarray(cv2.resize(depth, (CROP_SIZE,) * 2, interpolation=cv2.INTER_AREA) / 2)


def mask_of(depth: FloatArray) -> FloatArray:
    """Cover the face from mid-forehead down. What is left of its rim gives the skin's tone."""
    return smoothstep(np.minimum(depth, 1.5 * FROM_BORDER) / np.float32(_FEATHER))


def _masked(crop: Image, drawing: FloatArray, mask: FloatArray) -> Scene:
    background = (crop / np.float32(MID_GREY) - 1) * (1 - mask[..., None])
    return Scene(drawing, background.astype(np.float32), mask, mask)


def face_scene(crop: Image, shape: FloatArray) -> Scene:
    """Give the paper's input for a face."""
    return _masked(crop, draw_landmarks(shape), mask_of(depth_in_face(shape)))


def body_scene(crop: Image, silhouette: BoolArray) -> Scene:
    """Give the paper's input for a body: its silhouette is both the drawing and the mask."""
    inside = silhouette.astype(np.float32)
    return _masked(crop, inside, inside)
