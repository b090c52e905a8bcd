"""Tells a copy of a photo from another shot of the same moment."""

import cv2
import numpy as np

from facewright.arrays import FloatArray, Image

_BORDER = 4
_INNER = np.s_[_BORDER:-_BORDER, _BORDER:-_BORDER]
_PATCH = (6, 6)
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)


def _smooth(crop: Image) -> FloatArray:
    # Compression and resizing change what is finer than this.
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.ascontiguousarray(cv2.GaussianBlur(grey, (0, 0), 2.5)[::2, ::2], np.float32)


def _contrast(smooth: FloatArray) -> FloatArray:
    local = smooth - cv2.GaussianBlur(smooth, (0, 0), 3.0)
    return np.asarray((local - local.mean()) / max(local.std(), 1e-6), np.float32)


def pixel_difference(first: Image, second: Image) -> float:
    """Give the share of contrast by which two crops differ, where they differ most.

    It is 0 for equal crops and above 1 for unrelated ones. The crops are registered first, since
    the landmarks of a re-encoded photo shift. Noise is spread evenly, while a second shot differs
    in one place, such as an eyelid: hence the worst patch, not the mean.
    """
    if np.array_equal(first, second):
        return 0.0
    fixed, moving = _smooth(first)[_INNER].copy(), _smooth(second)
    warp = np.array([[1, 0, _BORDER], [0, 1, _BORDER]], np.float32)
    try:
        cv2.findTransformECC(
            fixed, moving, warp, cv2.MOTION_AFFINE, _STOP, np.ones(moving.shape, np.uint8), 1
        )
    except cv2.error as error:
        if error.code != cv2.Error.StsNoConv:
            raise
        return float("inf")
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    registered = cv2.warpAffine(
        moving, warp, fixed.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    difference = _contrast(fixed) - _contrast(np.asarray(registered, np.float32))
    return float(np.sqrt(cv2.blur(difference**2, _PATCH).max()))
