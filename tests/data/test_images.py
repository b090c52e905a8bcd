import base64
import io
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.data.images import BadImageError, decode_image, has_crop_header

_Y, _X = np.mgrid[:48, :64]
PICTURE = np.dstack([_X * 4, _Y * 5, 255 - _X * 2]).astype(np.uint8)
GREY = PICTURE[..., 0]
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF", "AVIF"]
# 96x64, red on the left and blue on the right, marked to be shown turned clockwise.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAAG8AAgAAAAACNAABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADA"
    "aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAr"
    "QgEBA3AAAAMAkAAAAwAAAwAeoDCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAAB"
    "AA0ABoAAAAAUaXNwZQAAAAAAAABgAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEF"
    "gQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAJttZGF0AAAAaygBrwng40ibUR///ei+//9uY9D/WtWB5k8/"
    "/vGaK/w87j/2S02Ey4fJZOV/OjuvTe0nzRSwog/J8Q6wmjufKTh5V2knc1aPLM2m9Z3kreVIqdWJ2HL1t7GsOSpPpq+s"
    "n/OxgSVkFu3pm5VPAAAABkV4aWYAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA"
)


def encode(pixels, kind, mode=None, **options):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).convert(mode).save(file, kind, **options)
    return file.getvalue()


def error(data, expected):
    image = decode_image(data).image
    assert (image.shape, image.dtype) == (expected.shape, np.uint8)
    return np.abs(image.astype(int) - expected).mean()


def reason(data):
    with pytest.raises(BadImageError) as caught:
        decode_image(data)
    return caught.value.reason


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_gives_rgb(kind):
    assert error(encode(PICTURE, kind), PICTURE) < 5


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_gives_rgb(kind):
    assert error(encode(PICTURE, kind, "CMYK"), PICTURE) < 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
@pytest.mark.parametrize("pixels", [GREY, GREY.astype(np.uint16) * 257], ids=["8", "16"])
def test_grey_keeps_its_shades(kind, pixels):
    assert error(encode(pixels, kind), np.dstack([GREY] * 3)) == 0


def test_transparent_pixels_are_white():
    opaque = (_X < 32)[..., None]
    data = encode(np.dstack([PICTURE, opaque * np.uint8(255)]), "PNG")
    assert error(data, np.where(opaque, PICTURE, 255)) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(kind, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    data = encode(PICTURE, kind, exif=exif)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
    assert upright.height == (64 if orientation > 4 else 48)
    assert error(data, np.asarray(upright)) == 0


def test_broken_exif_does_not_lose_the_photo():
    assert error(encode(PICTURE, "PNG", exif=b"Exif\0\0rubbish"), PICTURE) == 0


def test_heic_is_turned_upright_once():
    expected = np.zeros((96, 64, 3), np.uint8)
    expected[:48, :, 0] = expected[48:, :, 2] = 255
    assert error(HEIC, expected) < 8


def test_only_a_jpeg_is_reduced():
    image, reduction = decode_image(encode(PICTURE, "JPEG"), enough=10)
    assert (image.shape, reduction) == ((12, 16, 3), 4)
    assert decode_image(encode(PICTURE, "PNG"), enough=10).reduction == 1


@pytest.mark.parametrize("data", [b"", b"<html>404</html>", b"%!PS-Adobe-3.0 EPSF-3.0\n"])
def test_other_files_are_not_images(data):
    assert reason(data) == "not_an_image"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "PPM", "WEBP", "TIFF", "GIF"])
def test_a_truncated_photo_is_corrupt(kind):
    data = encode(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), kind)
    assert reason(data[: len(data) * 3 // 4]) == "corrupt"


@pytest.mark.parametrize(
    ("side", "expected"), [(14_200, "too_large"), (90_000, "too_large"), (500, "corrupt")]
)
def test_size_is_judged_from_the_header(side, expected):
    small = encode(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    assert (
        reason(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]) == expected
    )


@given(
    st.sampled_from([HEIC, *(encode(PICTURE, kind) for kind in FORMATS)]),
    st.lists(st.tuples(st.integers(0, 150), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_damage_gives_a_picture_or_a_reason(data, damage):
    data = bytearray(data)
    for place, value in damage:
        data[place % len(data)] = value
    try:
        outcome = decode_image(bytes(data)).image.shape[2]
    except BadImageError as caught:
        outcome = caught.reason
    assert outcome in (3, "not_an_image", "corrupt", "too_large")


def test_a_truncated_heic_is_corrupt():
    assert reason(HEIC[:-100]) == "corrupt"


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_16_bit_colour_keeps_its_shades(suffix):
    data = cv2.imencode(suffix, PICTURE[..., ::-1].astype(np.uint16) * 257)[1].tobytes()
    assert error(data, PICTURE) == 0


@pytest.mark.parametrize("kind", ["JPEG", "BMP", "PPM"])
def test_over_200_megapixels_is_refused_in_other_formats_too(kind):
    sizes = {
        "JPEG": (struct.pack(">HH", 48, 64), struct.pack(">HH", 15_000, 15_000)),
        "BMP": (struct.pack("<II", 64, 48), struct.pack("<II", 15_000, 15_000)),
        "PPM": (b"64 48", b"15000 15000"),
    }
    assert reason(encode(PICTURE, kind).replace(*sizes[kind], 1)) == "too_large"


@pytest.mark.parametrize("size", [(112, 112), (112, 96), (113, 112)])
@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "L", {"comment": b"\xff\xc0\0\x11\x08\0p\0p"}),
        ("PNG", "P", {}),
        ("WEBP", "RGB", {}),
        ("BMP", "L", {}),
    ],
)
def test_a_crop_is_told_by_its_header(kind, mode, options, size):
    data = encode(cv2.resize(PICTURE, size), kind, mode, **options)
    assert has_crop_header(data) == (size == (112, 112))
    assert not any(has_crop_header(data[:length]) for length in range(20))
