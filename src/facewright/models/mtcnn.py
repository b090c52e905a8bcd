"""MTCNN (Zhang et al., arXiv 1604.02878), searched from large faces to small ones."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil
from pathlib import Path

import numpy as np
import onnxruntime

from facewright.arrays import FloatArray
from facewright.models.boxes import Face, is_known, squares, suppress
from facewright.models.pyramid import Pyramid, tiles
from facewright.models.runtime import open_session

_SMALLEST_FACE = 20
_LEVEL_RATIO = 2**0.5
_WINDOW, _STRIDE = 12, 2
_MARGIN = 2  # around each level, for faces that fill the photo or touch its edge
_TILE = 256
_PATCHES_PER_RUN = 64
_PNET_SCORE, _RNET_SCORE, _ONET_SCORE = 0.6, 0.7, 0.8
_REACH = 1.2  # a face first found below some level is at most this many of that level's windows
# A scan, which must miss nothing, has closer levels and lets more through to O-Net.
_SCAN_RATIO, _SCAN_PNET = 2 ** (1 / 3), 0.5
_PNET_SHARE, _RNET_SHARE, _ONET_SHARE = 2, 0.2, 0.1  # of the least score, to pass each network
_LEAST_CHANCE = 1e-4
_PIXEL_CENTRE = 0.5
_MIRRORED_POINTS = [1, 0, 2, 4, 3]


def _moved(boxes: FloatArray, offsets: FloatArray) -> FloatArray:
    """Shift the sides of square boxes by offsets given in box sides."""
    return boxes + offsets * (boxes[:, 2:3] - boxes[:, 0:1])


def _judge(
    network: onnxruntime.InferenceSession,
    side: int,
    pyramid: Pyramid,
    boxes: FloatArray,
    mirror: bool = False,
) -> list[FloatArray]:
    """Give a network's outputs for one or more square boxes, which it sees at `side` px."""
    results = []
    for start in range(0, len(boxes), _PATCHES_PER_RUN):
        patches = [
            pyramid.view(complex(left, top), (right - left) / side, side, side)
            for left, top, right, _ in boxes[start : start + _PATCHES_PER_RUN].tolist()
        ]
        pixels = np.array(patches)[:, :, :: -1 if mirror else 1].astype(np.float32, order="C")
        results.append(network.run(None, {"pixels": pixels}))
    return [np.concatenate(output) for output in zip(*results, strict=True)]


class Mtcnn:
    """The cascade of P-Net, R-Net and O-Net."""

    def __init__(self, files: Sequence[Path], threads: int) -> None:
        self._pnet, self._rnet, self._onet = (open_session(file, threads) for file in files)

    def search(self, pyramid: Pyramid) -> Iterator[tuple[list[Face], float]]:
        """Yield, level by level, the faces so far and a size that no later face will exceed."""
        faces: list[Face] = []
        widest = min(pyramid.width, pyramid.height) * _WINDOW / (_WINDOW - 2 * _MARGIN)
        levels = int(np.log(widest / _SMALLEST_FACE) / np.log(_LEVEL_RATIO)) + 1
        for level in reversed(range(levels)):
            window = _SMALLEST_FACE * _LEVEL_RATIO**level
            proposals = self._propose(pyramid, window / _WINDOW, _PNET_SCORE)
            for box in self._screen(pyramid, proposals, _RNET_SCORE):
                # A proposal frames a face loosely. The second look, through O-Net's own box, gives
                # a size that can be compared with other faces' and a steadier score.
                rough = None if is_known(box, faces) else self._confirm(pyramid, box)
                face = rough and self._confirm(pyramid, rough.box_xyxy)
                if face and not is_known(face.box_xyxy, faces):
                    faces.append(face)
            yield faces, window * _REACH

    def scan(self, pyramid: Pyramid, smallest: float, least: float) -> list[Face]:
        """Give all that may be a face of `smallest` px or more, down to a score of `least`."""
        widest = min(pyramid.width, pyramid.height) * _WINDOW / (_WINDOW - 2 * _MARGIN)
        levels = max(int(np.log(widest / smallest) / np.log(_SCAN_RATIO)), 0) + 1
        steps = [smallest * _SCAN_RATIO**level / _WINDOW for level in range(levels)]
        proposed = min(least * _PNET_SHARE, _SCAN_PNET)
        proposals = np.concatenate([self._propose(pyramid, step, proposed) for step in steps])
        boxes = squares(self._screen(pyramid, proposals, least * _RNET_SHARE))
        if not len(boxes):
            return []
        offsets, _, first = _judge(self._onet, 48, pyramid, boxes)
        hopeful = first[:, 1] > least * _ONET_SHARE
        if not hopeful.any():
            return []
        framed = squares(_moved(boxes, offsets)[hopeful])
        offsets, points, second = _judge(self._onet, 48, pyramid, framed)
        _, mirrored = _judge(self._rnet, 24, pyramid, framed, mirror=True)
        # The networks are fooled by different things, so their odds together are a better score.
        looks = np.stack([first[hopeful], second, mirrored]).clip(_LEAST_CHANCE)
        against, chances = np.exp(np.log(looks).mean(axis=0)).T
        scores = chances / (chances + against)
        sides = (framed[:, 2] - framed[:, 0])[:, None, None]
        landmarks = points.reshape(-1, 2, 5).mT * sides + framed[:, None, :2] - _PIXEL_CENTRE
        found = map(Face, _moved(framed, offsets), landmarks, scores.tolist())
        return [face for face in found if face.score >= least]

    def _propose(self, pyramid: Pyramid, step: float, least: float) -> FloatArray:
        """Slide P-Net over the image shrunk `step` times, in tiles that bound the memory."""
        spans = [
            tiles(_STRIDE * (ceil(side / step / _STRIDE) + _MARGIN), _TILE, _WINDOW - _STRIDE)
            for side in (pyramid.width, pyramid.height)
        ]
        proposals = []
        for (left, width), (top, height) in product(*spans):
            corner = complex(left - _MARGIN, top - _MARGIN) * step
            view = pyramid.view(corner, step, max(width, _WINDOW), max(height, _WINDOW))
            offsets, scores = self._pnet.run(None, {"pixels": view[None].astype(np.float32)})
            rows, columns = np.nonzero(scores[0, 1] > least)
            if len(rows):
                starts = np.stack([columns, rows], axis=1) * _STRIDE + (left, top) - _MARGIN
                windows = (np.hstack([starts, starts + _WINDOW]) * step).astype(np.float32)
                boxes = squares(_moved(windows, offsets[0][:, rows, columns].T))
                proposals.append(boxes[suppress(boxes, scores[0, 1, rows, columns], 0.6)])
        return np.concatenate(proposals) if proposals else np.empty((0, 4), np.float32)

    def _screen(self, pyramid: Pyramid, proposals: FloatArray, least: float) -> FloatArray:
        """Give the proposals that R-Net accepts, corrected, best first."""
        if not len(proposals):
            return proposals
        offsets, scores = _judge(self._rnet, 24, pyramid, proposals)
        passed = scores[:, 1] > least
        boxes = _moved(proposals[passed], offsets[passed])
        return boxes[suppress(boxes, scores[passed, 1], 0.5)]

    def _confirm(self, pyramid: Pyramid, box: FloatArray) -> Face | None:
        """Let O-Net judge a box, and place its sides and landmarks."""
        square = squares(box[None])
        left, top, right, _ = square[0].tolist()
        patch = pyramid.view(complex(left, top), (right - left) / 48, 48, 48)
        offsets, points, scores = self._onet.run(None, {"pixels": patch[None].astype(np.float32)})
        if scores[0, 1] <= _ONET_SCORE:
            return None
        landmarks = points.reshape(2, 5).T * (right - left) + square[0, :2] - _PIXEL_CENTRE
        return Face(_moved(square, offsets)[0], landmarks, float(scores[0, 1]))

    def refine(self, pyramid: Pyramid, face: Face) -> Face:
        """Place the landmarks again, on the face centred and upright, and on its mirror image."""
        left, top, right, _ = squares(face.box_xyxy[None])[0].tolist()
        points = face.landmarks @ np.array([1, 1j])
        across = points[1] - points[0] + points[4] - points[3]
        side = (right - left) * np.exp(1j * np.angle(across))
        corner = complex(left, top) + (right - left - side) * (0.5 + 0.5j)
        patch = pyramid.view(corner, side / 48, 48, 48)
        pixels = np.array([patch, patch[:, ::-1]], np.float32)
        (x, y), (mirror_x, mirror_y) = self._onet.run(["points"], {"pixels": pixels})[0].reshape(
            2, 2, 5
        )
        mirrored = (1 - mirror_x + 1j * mirror_y)[_MIRRORED_POINTS]
        points = corner + side * (x + 1j * y + mirrored) / 2
        landmarks = np.stack([points.real, points.imag], axis=1, dtype=np.float32) - _PIXEL_CENTRE
        return Face(face.box_xyxy, landmarks, face.score)
