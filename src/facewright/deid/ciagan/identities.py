"""Targets: weights on the training identities that add up to 1. One-hot is a single identity."""

import hashlib
from functools import cached_property

import numpy as np

from facewright.arrays import FloatArray
from facewright.similarity.vectors import normalise

CODES_FILE = "identities.npy"
UNEVENNESS = 0.5
"""A member weighs at most this much more than another, so none has half of a mixture of three."""

_DRAWS = 64


class Identities:
    """The training identities, as the (people, dims) codes in the generator's first layer."""

    def __init__(self, codes: FloatArray, mixed: int) -> None:
        self.codes, self.mixed = codes, mixed
        self._directions = normalise(codes)

    def code(self, targets: FloatArray) -> FloatArray:
        """Give (faces, dims) codes of one length: a plain average would be the average face."""
        return normalise(targets @ self.codes) * np.float32(np.sqrt(self.codes.shape[1]))

    def likeness(self, targets: FloatArray) -> FloatArray:
        """Give the cosine of each target's code to the nearest training identity's."""
        return np.asarray((normalise(targets @ self.codes) @ self._directions.T).max(1))

    @cached_property
    def lookalike(self) -> float:
        """The usual cosine of a training identity to the nearest other one."""
        cosines = self._directions @ self._directions.T
        np.fill_diagonal(cosines, -1)
        return float(np.median(cosines.max(1)))

    def _draw(self, secret: bytes, attempt: int) -> FloatArray:
        people = len(self.codes)
        stream = hashlib.shake_256(secret + bytes([attempt])).digest(4 * (people + self.mixed))
        ranks, shares = np.split(np.frombuffer(stream, "<u4"), [people])
        target = np.zeros(people, np.float32)
        target[np.argsort(ranks, kind="stable")[: self.mixed]] = 1 + UNEVENNESS * shares / 2**32
        return np.asarray(target / target.sum())

    def mixture(self, secret: bytes) -> FloatArray:
        """Give a secret's first mixture that is no more like anybody than strangers usually are.

        Among few people there may be none, and then it is the least like of its draws.
        """
        draws = []
        for attempt in range(_DRAWS):
            draws.append(self._draw(secret, attempt))
            if self.likeness(draws[-1][None])[0] <= self.lookalike:
                return draws[-1]
        return draws[self.likeness(np.array(draws)).argmin()]
