"""The new identity that a key gives to each person."""

import hmac

import numpy as np

from facewright.arrays import FloatArray, IntArray


def keyed_targets(key: bytes, identities: IntArray, dims: int) -> FloatArray:
    """Give (faces, dims) identity vectors of +1 and -1: the bits of each identity's HMAC.

    They owe nothing to the person's looks, so known pairs reveal nothing about other people.
    Unlike a normal draw, no such vector is near the average face or extreme in any component.
    """
    digests = [
        hmac.digest(key, f"target\0{identity}".encode(), "sha256") for identity in identities
    ]
    bits = np.unpackbits(np.frombuffer(b"".join(digests), np.uint8)).reshape(-1, 256)
    return np.asarray(2.0 * bits[:, :dims] - 1, np.float32)
