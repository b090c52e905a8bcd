"""The encoding of aligned crops inside a FaceSet.

Facewright's own crops are JPEGs. Those that arrived aligned keep their bytes, so they may be PNG,
BMP or WebP, may carry metadata, and may turn out to be damaged.
"""

from typing import cast

import cv2
import numpy as np

from facewright.arrays import CROP_SIZE, Image

_SHAPE = (CROP_SIZE, CROP_SIZE, 3)
_JPEG = (
    cv2.IMWRITE_JPEG_QUALITY,
    95,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


def encode_crop(crop: Image) -> bytes:
    """Encode one RGB crop as a JPEG with no metadata."""
    return cv2.imencode(".jpg", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def sound_crop(encoded: bytes) -> Image | None:
    """Decode one stored crop to RGB, or give None if it is damaged."""
    crop = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB)
    return cast("Image", crop) if crop is not None and crop.shape == _SHAPE else None


def decode_crop(encoded: bytes) -> Image:
    """Decode one stored crop to RGB. A damaged one, which cleaning drops, is black."""
    crop = sound_crop(encoded)
    return np.zeros(_SHAPE, np.uint8) if crop is None else crop
