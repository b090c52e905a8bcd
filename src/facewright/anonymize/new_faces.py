"""The painter that draws new faces with a generator."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from facewright.anonymize.likeness import embed_in_picture
from facewright.anonymize.painters import Target
from facewright.anonymize.pasting import CROP, paste, surroundings
from facewright.arrays import Embeddings, FloatArray, Image
from facewright.deid.check import too_turned
from facewright.deid.features import hides, in_crop
from facewright.deid.generator import Generator
from facewright.deid.targets import fresh_secrets, keyed_secrets
from facewright.models.align import crop_scale
from facewright.models.embed import Recogniser
from facewright.similarity.vectors import normalise

LEAST_SIZE = 32
"""Pixels. A smaller face's landmarks are too rough to draw by, and it cannot be checked."""
_MOST_DOUBT = 0.1  # of its size, by which a face may be off its smoothed place
_BOX_IN_CROP = (70, 135)  # pixels; otherwise the landmarks and the box disagree about the face
_REDRAWS = 2


@dataclass(frozen=True)
class Rotation:
    """What decides everybody's pseudonym."""

    key: bytes = field(repr=False)
    version: int


def _is_clear(image: Image, target: Target) -> bool:
    """Say whether a face is seen well enough for a generator to cover all of it."""
    face = target.face
    return bool(
        target.seen
        and face.size >= LEAST_SIZE
        and np.abs(target.reach_xyxy - face.box_xyxy).max() <= _MOST_DOUBT * face.size
        and ((face.landmarks >= 0) & (face.landmarks < image.shape[1::-1])).all()
        and not too_turned(face.landmarks[None])[0]
        and _BOX_IN_CROP[0] <= face.size * crop_scale(face.landmarks) <= _BOX_IN_CROP[1]
    )


class NewFaces:
    """Gives each track of one file its own new face. Each face must be studied first."""

    def __init__(
        self,
        generator: Generator,
        rotation: tuple[Rotation, Recogniser] | None = None,
        secret: bytes | None = None,
    ) -> None:
        """A rotation comes with the guide. A `secret` makes a measurement repeatable."""
        self._generator, self._rotation = generator, rotation
        self._secrets = keyed_secrets(secret or fresh_secrets(1)[0], range(1 + _REDRAWS))
        self._redrawn: Counter[int] = Counter()
        self._rounds = 0
        self._looks: dict[int, Embeddings] = {}

    def study(self, image: Image, target: Target) -> FloatArray | None:
        """Give the shape to draw a face in, or None if it cannot be drawn."""
        if not _is_clear(image, target):
            return None
        crop = surroundings(image, target.face.landmarks)[CROP]
        shape: FloatArray = self._generator.runtime.shapes(crop[None])[0]
        if np.isnan(shape).any():
            return None
        if self._rotation:  # a track's pseudonym follows from all of its frames
            looks = embed_in_picture(self._rotation[1], image, [target.face])
            self._looks[target.track] = looks + self._looks.get(target.track, 0)
        return shape

    def _identity(self, track: int) -> FloatArray:
        if not self._rotation:
            secret = self._secrets[self._redrawn[track]]
            return self._generator.targets(keyed_secrets(secret, [track]))
        looks, rotation = normalise(self._looks[track]), self._rotation[0]
        return self._generator.runtime.rotated(looks, rotation.key, rotation.version)

    def redraw(self, tracks: Collection[int]) -> bool:
        """Give other faces to tracks that look like their originals, unless that has been tried."""
        if self._rotation or self._rounds == _REDRAWS:
            return False
        self._rounds += 1
        self._redrawn.update(tracks)
        return True

    def draw(self, image: Image, target: Target) -> tuple[Image, Image, FloatArray] | None:
        """Give a face's surroundings, its new crop and what changed, unless it is not covered."""
        if target.shape is None:
            return None
        landmarks, identity = target.face.landmarks, self._identity(target.track)
        old = surroundings(image, landmarks)
        new = self._generator.replace(old[CROP][None], identity, target.shape[None])
        if new.declined[0] or not hides(new.masks, in_crop(landmarks)[None])[0]:
            return None
        return old, new.crops[0], new.changed[0]

    def __call__(self, image: Image, target: Target) -> bool:
        if drawn := self.draw(image, target):
            paste(image, target.face.landmarks, *drawn)
        return drawn is not None
