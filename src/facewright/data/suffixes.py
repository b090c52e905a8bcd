"""The file extension for an image that has no name."""

_SUFFIXES = {
    b"\xff\xd8": "jpg",
    b"\x89P": "png",
    b"RI": "webp",
    b"BM": "bmp",
    b"II": "tif",
    b"MM": "tif",
    b"P5": "pgm",
    b"P6": "ppm",
}


def image_suffix(encoded: bytes) -> str:
    """Name an encoding by its first bytes. An unknown one passes for a damaged JPEG."""
    return _SUFFIXES.get(encoded[:2], "jpg")
