"""Opaque ids: keyed hashes that stay put as data grows, and say nothing without the salt."""

import hmac

import numpy as np
from numpy.typing import NDArray

from facewright.arrays import IntArray

_ID_BITS = 63


def keyed_id(salt: bytes, *parts: str) -> int:
    """Hash `parts` to a non-negative 63-bit integer."""
    digest = hmac.digest(salt, "\0".join(parts).encode(), "sha256")
    return int.from_bytes(digest[:8]) >> (64 - _ID_BITS)


def identity_id(salt: bytes, label: str) -> int:
    """Give the id of the person with this label."""
    return keyed_id(salt, "identity", label)


def face_id(salt: bytes, path: str, sha256: str) -> int:
    """Give the id of the face in the photo with this path and content."""
    return keyed_id(salt, "face", path, sha256)


def content_id(sha256: str) -> int:
    """Shorten a photo's hash to a number, which is quick to search for. An unread photo's is 0."""
    return int(sha256[-15:] or "0", 16)


def position(ids: IntArray) -> NDArray[np.float64]:
    """Place ids uniformly between 0 and 1 by their high bits. Shards use the low ones."""
    return ids / 2.0**_ID_BITS
