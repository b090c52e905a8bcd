"""SCRFD (Guo et al., 2021), run as the `insightface` package runs it by default."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from facewright.arrays import FloatArray, Image
from facewright.models.boxes import Face, suppress
from facewright.models.pyramid import Pyramid
from facewright.models.runtime import open_session

# By the number of outputs: the strides, and the anchors in each cell.
LAYOUTS = {9: ((8, 16, 32), 2), 15: ((8, 16, 32, 64, 128), 1)}
_OUTPUT_WIDTHS = (1, 4, 10)
_SCORE, _OVERLAP = 0.5, 0.4
# The small size finds a face that fills the photo, which the network misses at the large one.
_SIZES_WH = [(128, 128), (640, 640)]

_Candidates = tuple[FloatArray, FloatArray, FloatArray]
"""(n, 4) boxes, (n, 5, 2) landmarks and (n,) scores."""


class Scrfd:
    """A single-shot detector with five landmarks."""

    def __init__(self, file: Path, threads: int) -> None:
        self._session = open_session(file, threads)
        (image,) = self._session.get_inputs()
        self._input = image.name
        height, width = image.shape[2:]
        is_fixed = isinstance(height, int) and isinstance(width, int)
        self._sizes_wh = [(width, height)] if is_fixed else _SIZES_WH
        self._strides, self._anchors = LAYOUTS[len(self._session.get_outputs())]

    def search(self, pyramid: Pyramid) -> Iterator[tuple[list[Face], float]]:
        """Yield every face at once: the sizes compete for each face, so none can be skipped."""
        yield self.detect(pyramid.image), 0

    def detect(self, image: Image, least: float = _SCORE) -> list[Face]:
        """Run the network on an image fitted into each input size."""
        found = [part for size in self._sizes_wh for part in self._detect(image, least, *size)]
        boxes, landmarks, scores = map(np.concatenate, zip(*found, strict=True))
        # InsightFace counts a box's last row and column as inside it.
        kept = suppress(boxes + np.array([0, 0, 1, 1], np.float32), scores, _OVERLAP)
        return [Face(boxes[i], landmarks[i], float(scores[i])) for i in kept]

    def refine(self, pyramid: Pyramid, face: Face) -> Face:
        """Keep the landmarks: InsightFace's recognisers were trained on crops placed by them."""
        return face

    def _detect(self, image: Image, least: float, width: int, height: int) -> Iterator[_Candidates]:
        """Give each stride's confident anchors, with the photo fitted into this input size."""
        ratio = image.shape[0] / image.shape[1]
        if ratio > height / width:
            rows, columns = height, max(int(height / ratio), 1)
        else:
            rows, columns = max(int(width * ratio), 1), width
        canvas = np.zeros((1, 3, height, width), np.float32)
        canvas[0, :, :rows, :columns] = cv2.resize(image, (columns, rows)).transpose(2, 0, 1)
        outputs = self._session.run(None, {self._input: (canvas - 127.5) / 128})
        for level, stride in enumerate(self._strides):
            across = width // stride
            anchors = across * (height // stride) * self._anchors
            scores, sides, points = (
                output.reshape(anchors, values)
                for output, values in zip(
                    outputs[level :: len(self._strides)], _OUTPUT_WIDTHS, strict=True
                )
            )
            (confident,) = np.nonzero(scores[:, 0] >= least)
            cells = confident // self._anchors
            centres = np.stack([cells % across, cells // across], axis=1).astype(np.float32)
            boxes = np.hstack([centres - sides[confident, :2], centres + sides[confident, 2:]])
            landmarks = centres[:, None] + points[confident].reshape(-1, 5, 2)
            step = stride * image.shape[0] / rows
            yield boxes * step, landmarks * step, scores[confident, 0]
