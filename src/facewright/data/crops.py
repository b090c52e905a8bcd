"""The encoding of aligned crops inside a FaceSet."""

from typing import cast

import cv2
import numpy as np

from facewright.arrays import Image

_JPEG = (
    cv2.IMWRITE_JPEG_QUALITY,
    95,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


def encode_crop(crop: Image) -> bytes:
    """Encode one RGB crop as a JPEG with no metadata."""
    return cv2.imencode(".jpg", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def decode_crop(encoded: bytes) -> Image:
    """Decode one stored crop to RGB."""
    return cast("Image", cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB))
