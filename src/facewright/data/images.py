"""Decodes photos of any common kind to upright 8-bit RGB."""

import io
import struct
import warnings
from typing import Literal, NamedTuple

import numpy as np
import pi_heif  # type: ignore[import-untyped]
import PIL.Image

from facewright.arrays import CROP_SIZE, Image

MAX_PIXELS = 200_000_000
# Pillow's own limit is lower: it would refuse photos that are within ours.
PIL.Image.MAX_IMAGE_PIXELS = MAX_PIXELS
pi_heif.register_heif_opener()
# Pillow reads more than these, but some of the rest by running other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "AVIF", "HEIF")
_DECODER_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    SyntaxError,
    EOFError,
    RuntimeError,
    struct.error,
)
# What OpenCV and browsers both decode, besides JPEG.
_CROP_FORMATS = ("PNG", "BMP", "WEBP")
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_JPEG_CROP_FRAME = struct.pack(">BHH", 8, CROP_SIZE, CROP_SIZE)
_EXIF_ORIENTATION = 0x0112
_TURNS = {
    2: PIL.Image.Transpose.FLIP_LEFT_RIGHT,
    3: PIL.Image.Transpose.ROTATE_180,
    4: PIL.Image.Transpose.FLIP_TOP_BOTTOM,
    5: PIL.Image.Transpose.TRANSPOSE,
    6: PIL.Image.Transpose.ROTATE_270,
    7: PIL.Image.Transpose.TRANSVERSE,
    8: PIL.Image.Transpose.ROTATE_90,
}

Fault = Literal["not_an_image", "corrupt", "too_large"]


class BadImageError(Exception):
    """Bytes that give no picture."""

    def __init__(self, reason: Fault) -> None:
        super().__init__(reason)
        self.reason = reason


class Decoded(NamedTuple):
    """A photo's pixels, each of which spans `reduction` pixels of the original."""

    image: Image
    reduction: int


def decode_image(data: bytes, enough: int | None = None) -> Decoded:
    """Decode a photo's first frame, turned as its EXIF says, over white where it is transparent.

    With `enough`, a JPEG is decoded at a half, a quarter or an eighth of its size, which is
    several times faster, if both sides keep that many pixels.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # about metadata, which is not used
            photo = PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
            width = photo.width
            if width * photo.height > MAX_PIXELS:
                raise BadImageError("too_large")
            if enough and photo.format in ("JPEG", "MPO"):
                photo.draft(None, (enough, enough))
            reduction = round(width / photo.width)
            photo.load()
            return Decoded(np.asarray(_to_rgb(_upright(photo))), reduction)
    except PIL.UnidentifiedImageError:
        # A TIFF or HEIC that was cut short has lost the part that describes it.
        raise BadImageError("corrupt" if _starts_as_image(data) else "not_an_image") from None
    except PIL.Image.DecompressionBombError:
        raise BadImageError("too_large") from None
    except _DECODER_ERRORS as error:
        raise BadImageError("corrupt") from error


def _starts_as_image(data: bytes) -> bool:
    checks = (PIL.Image.OPEN[kind][1] for kind in _FORMATS)
    return any(check and check(data[:16]) for check in checks)


def has_crop_header(data: bytes) -> bool:
    """Say, without decoding, whether this is a 112x112 image that a FaceSet can store as it is."""
    if data[:2] == b"\xff\xd8":
        # Pillow takes longer over a JPEG's header than all the rest of an aligned face's ingest.
        at = 2
        while at + 9 <= len(data) and data[at] == 0xFF:
            if data[at + 1] in _JPEG_FRAMES:
                return data[at + 4 : at + 9] == _JPEG_CROP_FRAME
            at += 2 + (data[at + 2] << 8 | data[at + 3])
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            return PIL.Image.open(io.BytesIO(data), formats=_CROP_FORMATS).size == (CROP_SIZE,) * 2
    except (*_DECODER_ERRORS, PIL.Image.DecompressionBombError):
        return False


def _upright(photo: PIL.Image.Image) -> PIL.Image.Image:
    # Pillow's `exif_transpose` also rewrites the other tags, and fails on any that is malformed.
    try:
        turn = _TURNS.get(photo.getexif().get(_EXIF_ORIENTATION, 1))
    except _DECODER_ERRORS:
        return photo
    return photo if turn is None else photo.transpose(turn)


def _to_rgb(photo: PIL.Image.Image) -> PIL.Image.Image:
    if photo.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip to white
        photo = PIL.Image.fromarray((np.asarray(photo) >> 8).clip(0, 255).astype(np.uint8))
    if photo.has_transparency_data:
        white = PIL.Image.new("RGBA", photo.size, "white")
        photo = PIL.Image.alpha_composite(white, photo.convert("RGBA"))
    return photo if photo.mode == "RGB" else photo.convert("RGB")
