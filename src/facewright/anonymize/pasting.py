"""Blends a new aligned crop into its picture, at the picture's own resolution."""

from typing import cast

import cv2
import numpy as np

from facewright.arrays import CROP_SIZE, FloatArray, Image
from facewright.models.align import align, crop_transform

_MARGIN = 20
"""A chin reaches below the crop, so a little of the picture around it takes part."""
_SIDE = CROP_SIZE + 2 * _MARGIN
CROP = (slice(_MARGIN, -_MARGIN),) * 2
"""Where the aligned crop is in its surroundings."""
_HELD, _FADED = 5, 16  # pixels beyond the crop, over which a mask that reaches its edge goes on
_FEATHER, _CHIN_BLUR = 2.0, 4.0


def _blur(pixels: FloatArray, sigma: float) -> FloatArray:
    return cast("FloatArray", cv2.GaussianBlur(pixels, (0, 0), sigma))


def _extended(pixels: FloatArray) -> FloatArray:
    return cast("FloatArray", cv2.copyMakeBorder(pixels, *(_MARGIN,) * 4, cv2.BORDER_REPLICATE))


def _fade() -> FloatArray:
    outside = np.abs(np.arange(_SIDE) - (_SIDE - 1) / 2) - CROP_SIZE / 2
    ramp = np.clip((_FADED - outside) / (_FADED - _HELD), 0, 1)
    smooth = ramp**2 * (3 - 2 * ramp)
    return np.outer(smooth, smooth).astype(np.float32)


_FADE = _fade()


def surroundings(image: Image, landmarks: FloatArray) -> Image:
    """Cut out the aligned crop with a margin. A black border would darken the new face."""
    return align(image, landmarks, _MARGIN, cv2.BORDER_REPLICATE)


def _beyond_the_crop(old: FloatArray, crop: Image, mask: FloatArray) -> FloatArray:
    """Continue a crop where its mask runs off it: the old shading, without detail, in new tones."""
    shading = _blur(old, _CHIN_BLUR)
    step = _extended(crop - shading[CROP])
    # Right at the edge the step is exact, which leaves no seam. Further out it would be streaks.
    near = _blur(np.pad(np.ones_like(mask[CROP]), _MARGIN), _FEATHER)[..., None] * 2
    step = near * step + (1 - near) * _blur(step, _CHIN_BLUR)
    new = old + mask[..., None] * (shading + step - old)
    new[CROP] = crop
    return new


def paste(image: Image, landmarks: FloatArray, old: Image, crop: Image, mask: FloatArray) -> None:
    """Put `crop` in place of the face whose `surroundings` are `old`.

    The picture's detail that is too fine for a crop fades out around the mask. Inside it none is
    left, however large the face.
    """
    before, mask = old.astype(np.float32), _extended(mask) * _FADE
    grown = cv2.dilate(mask, np.ones((int(4 * _FEATHER) + 1,) * 2, np.uint8))
    kept = 1 - np.maximum(_blur(cast("FloatArray", grown), _FEATHER) * _FADE, mask)[..., None]
    layers = np.dstack([_beyond_the_crop(before, crop, mask) - kept * before, 1 - kept])

    to_crop = crop_transform(landmarks)
    to_crop[:, 2] += _MARGIN
    if (scale := np.hypot(*to_crop[0, :2])) > 1:  # a small face would alias
        layers = _blur(layers, 0.35 * np.sqrt(scale**2 - 1) + 1e-3)
    corners = np.array([[0, 0, 1], [_SIDE, 0, 1], [0, _SIDE, 1], [_SIDE, _SIDE, 1]])
    corners = corners @ cv2.invertAffineTransform(to_crop).T
    size_wh = image.shape[1::-1]
    left, top = np.floor(corners.min(axis=0)).clip(0, size_wh).astype(int)
    right, bottom = np.ceil(corners.max(axis=0)).clip(0, size_wh).astype(int)
    region = image[top:bottom, left:right]
    to_crop[:, 2] += to_crop[:, :2] @ (left, top)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    placed = cv2.warpAffine(layers, to_crop, region.shape[1::-1], flags=flags)
    region[:] = np.rint(region * (1 - placed[..., 3:]) + placed[..., :3]).clip(0, 255)
