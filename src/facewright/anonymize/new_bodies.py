"""The painter for photos whose people come with silhouettes."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from facewright.anonymize.painters import Target
from facewright.arrays import Image

if TYPE_CHECKING:
    from facewright.deid.ciagan.bodies import BodyGenerator

_INSIDE = 0.9  # of the middle of a face's box


class NewBodies:
    """Replaces everybody in one photo's mask. A face outside it is declined, and so filled."""

    def __init__(self, generator: "BodyGenerator", masks: Path, name: str) -> None:
        self._generator, self._masks, self._name = generator, masks, name

    def replace(self, image: Image) -> tuple[Image, int]:
        """Give the photo with new people, and their number."""
        from facewright.deid.ciagan.bodies import read_mask

        self._people = read_mask(self._masks, self._name, image.shape[:2])
        return self._generator.replace(image, self._people)

    def __call__(self, image: Image, target: Target) -> bool:
        corners = target.face.box_xyxy.reshape(2, 2)
        middle = corners + (corners[::-1] - corners) / 6
        (left, top), (right, bottom) = np.rint(middle).clip(0).astype(int)
        inside = self._people[top:bottom, left:right] > 0
        return bool(inside.size and inside.mean() >= _INSIDE)
