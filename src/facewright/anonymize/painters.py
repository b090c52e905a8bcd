"""The ways to hide a face. Whatever a painter declines is filled."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from facewright.anonymize.config import Method
from facewright.arrays import FloatArray, Image
from facewright.models.boxes import Face

FILL = 96
"""The grey of a filled face."""
_GROWTH = 1.6  # of the ellipse over the box: from the square root of 2 on, it holds the corners
_CELLS = 6
_LEAST_CELL = 6  # pixels; finer cells would leave a small face much as it was


class Target(NamedTuple):
    """A face to hide in one picture."""

    face: Face
    """In a video, its box and landmarks are smoothed along its track."""
    reach_xyxy: FloatArray
    """All that the face may take up: in a video, more than its box where its place is in doubt."""
    track: int
    """The same in every frame of a track. In a photo, each face has its own."""
    seen: bool
    """Whether the detector found it in this picture."""
    shape: FloatArray | None = None
    """What steers a generator. Without it, no new face is drawn."""


Painter = Callable[[Image, Target], bool]
"""Hides a face in place, or says with False that it cannot."""


def _replace(image: Image, target: Target, hide: Callable[[Image], Image]) -> None:
    """Put `hide` of a face's surroundings into the ellipse around it."""
    corners = target.reach_xyxy.reshape(2, 2)
    middle, radii = corners.mean(axis=0), (corners[1] - corners[0]) * _GROWTH / 2 + 1
    size_wh = image.shape[1::-1]
    left, top = np.floor(middle - radii).clip(0, size_wh).astype(int)
    right, bottom = np.ceil(middle + radii).clip(0, size_wh).astype(int)
    x = (np.arange(left, right, dtype=np.float32) + 0.5 - middle[0]) / radii[0]
    y = (np.arange(top, bottom, dtype=np.float32) + 0.5 - middle[1]) / radii[1]
    inside = x**2 <= 1 - y[:, None] ** 2
    if inside.any():
        region = image[top:bottom, left:right]
        cv2.copyTo(hide(region), inside.view(np.uint8), region)


def _coarsen(enlarge: int, image: Image, target: Target) -> bool:
    """Reduce a face to a few cells. Unlike a convolution, this has no inverse."""
    cell = target.face.size * _GROWTH / _CELLS

    def hide(region: Image) -> Image:
        height, width = region.shape[:2]
        cells_wh = max(round(width / cell), 1), max(round(height / cell), 1)
        cells = cv2.resize(region, cells_wh, interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.resize(cells, (width, height), interpolation=enlarge))

    if cell < _LEAST_CELL:
        return False
    _replace(image, target, hide)
    return True


PAINTERS: dict[Method, Painter | None] = {
    "fill": None,
    "blur": partial(_coarsen, cv2.INTER_CUBIC),
    "pixelate": partial(_coarsen, cv2.INTER_NEAREST_EXACT),
}
"""Filling needs no painter: it is what happens to a face that none has hidden."""


def paint(
    image: Image, targets: Sequence[Target], painter: Painter | None, to_fill: Collection[int]
) -> set[int]:
    """Hide every face in place, and give the tracks that were filled, `to_fill` among them."""
    rest = [t for t in targets if t.track in to_fill or not (painter and painter(image, t))]
    for target in rest:
        _replace(image, target, lambda region: np.full_like(region, FILL))
    return {target.track for target in rest}
