"""An image at every scale, so that any part can be shrunk quickly and without aliasing."""

from collections.abc import Iterator
from typing import cast

import cv2
import numpy as np

from facewright.arrays import Image

_OUTSIDE = (128, 128, 128)


class Pyramid:
    """An image and its successive halvings, made when first needed."""

    def __init__(self, image: Image) -> None:
        self.height, self.width = image.shape[:2]
        self.image = np.ascontiguousarray(image)
        self._octaves = [self.image]

    def _octave(self, step: float) -> tuple[Image, int]:
        """Give the smallest halving with at least one pixel per `step` original ones."""
        wanted = max(int(np.log2(step) + 0.25), 0)
        while len(self._octaves) <= wanted and min(self._octaves[-1].shape[:2]) > 1:
            last = self._octaves[-1]
            height, width = last.shape[0] // 2, last.shape[1] // 2
            even = last[: 2 * height, : 2 * width]
            half = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
            self._octaves.append(cast("Image", half))
        index = min(wanted, len(self._octaves) - 1)
        return self._octaves[index], 2**index

    def view(self, corner: complex, step: complex, width: int, height: int) -> Image:
        """Resample a rectangle, grey outside the image.

        Points are x + yj. The view's top left is at `corner`, and one pixel along its rows is
        `step` in the image, so a `step` that is not real turns the view.
        """
        source, shrunk = self._octave(abs(step))
        step /= shrunk
        first = corner / shrunk + (step - 1) * (0.5 + 0.5j)
        matrix = np.array([[step.real, -step.imag, first.real], [step.imag, step.real, first.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        view = cv2.warpAffine(source, matrix, (width, height), flags=flags, borderValue=_OUTSIDE)
        return cast("Image", view)


def tiles(length: int, tile: int, overlap: int) -> Iterator[tuple[int, int]]:
    """Cover `length` with (start, size) spans of at most `tile` that share `overlap`."""
    for start in range(0, max(length - overlap, 1), tile - overlap):
        yield start, min(tile, length - start)
