"""YuNet (Wu et al., 2023), searched from large faces to small ones."""

from collections.abc import Iterator
from itertools import product
from math import ceil, log
from pathlib import Path

import numpy as np

from facewright.arrays import FloatArray, Image
from facewright.models.boxes import Face, is_known, overlaps, suppress
from facewright.models.pyramid import Pyramid, tiles
from facewright.models.runtime import open_session

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox", "kps")]
_SCORE, _OVERLAP = 0.7, 0.3
# The network knows faces of about 10 to 300 px. It sees the whole photo at `_OVERVIEW` px, then
# larger versions, in which it looks only for faces that the one before showed too small.
_OVERVIEW, _LEVEL_RATIO = 320, 3
_CLEAR_SIZE = 24
_TILE, _TILE_OVERLAP = 960, 128


class Yunet:
    """A single-shot detector with five landmarks."""

    def __init__(self, file: Path, threads: int) -> None:
        self._session = open_session(file, threads)
        self._input = self._session.get_inputs()[0].name

    def search(self, pyramid: Pyramid) -> Iterator[tuple[list[Face], float]]:
        """Yield, level by level, the faces so far and a size that no later face will exceed."""
        faces: list[Face] = []
        coarsest = max(pyramid.width, pyramid.height, _OVERVIEW) / _OVERVIEW
        for step in np.geomspace(coarsest, 1, ceil(log(coarsest, _LEVEL_RATIO)) + 1).tolist():
            size = [max(round(side / step), 1) for side in (pyramid.width, pyramid.height)]
            shrunk = pyramid.view(0j, step, *size)
            spans = [tiles(side, _TILE, _TILE_OVERLAP) for side in shrunk.shape[:2]]
            found = []
            for (top, height), (left, width) in product(*spans):
                tile = shrunk[top : top + height, left : left + width]
                found += [face.shifted(left, top) for face in self.detect(tile)]
            # Where tiles overlap, the whole face is larger than the part cut off by an edge.
            for face in sorted(found, key=lambda face: -face.size):
                is_clear = step == 1 or face.size >= _CLEAR_SIZE
                if is_clear and not is_known(face.scaled(step).box_xyxy, faces):
                    faces.append(face.scaled(step))
            yield faces, _CLEAR_SIZE * 4 / 3 * step

    def detect(self, image: Image, least: float = _SCORE) -> list[Face]:
        """Run the network once, on an image as it is."""
        height, width = image.shape[:2]
        padded = np.pad(image, ((0, -height % _STRIDES[-1]), (0, -width % _STRIDES[-1]), (0, 0)))
        bgr = padded.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C")
        outputs = self._session.run(_OUTPUTS, {self._input: bgr})
        decoded = [
            _decode(stride, padded.shape[1] // stride, least, *outputs[4 * index : 4 * index + 4])
            for index, stride in enumerate(_STRIDES)
        ]
        boxes, landmarks, scores = map(np.concatenate, zip(*decoded, strict=True))
        kept = suppress(boxes, scores, _OVERLAP)
        return [Face(boxes[i], landmarks[i], float(scores[i])) for i in kept]

    def refine(self, pyramid: Pyramid, face: Face) -> Face:
        """Place the landmarks again at full detail, if the search saw the face shrunk."""
        if max(pyramid.width, pyramid.height) <= _OVERVIEW:
            return face
        step = max(face.size / (_OVERVIEW / 3), 1)
        left, top = np.round(
            face.box_xyxy.reshape(2, 2).mean(axis=0) - step * _OVERVIEW / 2
        ).tolist()
        view = pyramid.view(complex(left, top), step, _OVERVIEW, _OVERVIEW)
        again = [seen.scaled(step).shifted(left, top) for seen in self.detect(view)]
        same = [seen for seen in again if overlaps(face.box_xyxy, seen.box_xyxy[None])[0] > 0.5]
        return Face(face.box_xyxy, same[0].landmarks, face.score) if same else face


def _decode(
    stride: int,
    columns: int,
    least: float,
    cls: FloatArray,
    obj: FloatArray,
    box: FloatArray,
    points: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Turn the confident cells of one feature map into boxes, landmarks and scores."""
    scores = np.sqrt(cls.clip(0, 1) * obj.clip(0, 1)).ravel()
    (cells,) = np.nonzero(scores >= least)
    corners = np.stack([cells % columns, cells // columns], axis=1).astype(np.float32)
    box = box.reshape(-1, 4)[cells]
    centres, halves = corners + box[:, :2], np.exp(box[:, 2:]) / 2
    landmarks = points.reshape(-1, 5, 2)[cells] + corners[:, None]
    return (
        np.hstack([centres - halves, centres + halves]) * stride,
        landmarks * stride,
        scores[cells],
    )
