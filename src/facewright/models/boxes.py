"""A detected face, and arithmetic on (n, 4) arrays of boxes: left, top, right, bottom."""

from dataclasses import dataclass

import numpy as np

from facewright.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Face:
    """A face, in the pixels of the image searched. Its box may reach outside the image."""

    box_xyxy: FloatArray
    landmarks: FloatArray
    """(5, 2) as x, y: the eyes, the nose tip and the mouth's corners."""
    score: float

    @property
    def size(self) -> float:
        """The side of a square with the box's area."""
        return float(np.sqrt(areas(self.box_xyxy)))

    def scaled(self, factor: float) -> "Face":
        """Give the same face in an image `factor` times as large."""
        # Box sides lie between pixels, and landmarks on their centres.
        landmarks = self.landmarks * np.float32(factor) + np.float32((factor - 1) / 2)
        return Face(self.box_xyxy * factor, landmarks, self.score)

    def shifted(self, x: float, y: float) -> "Face":
        """Give the same face moved right and down."""
        shift = np.array([x, y], np.float32)
        return Face(self.box_xyxy + np.tile(shift, 2), self.landmarks + shift, self.score)


def areas(boxes: FloatArray) -> FloatArray:
    """Give each box's area."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def overlaps(box: FloatArray, boxes: FloatArray, of_smaller: bool = False) -> FloatArray:
    """Give the area that `box` shares with each box, over their union or over the smaller one."""
    sides = np.maximum(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]), 0)
    shared = sides[:, 0] * sides[:, 1]
    own, others = areas(box), areas(boxes)
    whole = np.minimum(own, others) if of_smaller else own + others - shared
    return np.asarray(shared / np.maximum(whole, 1e-6), np.float32)


def is_known(box: FloatArray, faces: list[Face]) -> bool:
    """Say whether a box lies mostly within one of these faces, or around one."""
    known = np.array([face.box_xyxy for face in faces]).reshape(-1, 4)
    return bool((overlaps(box, known, of_smaller=True) > 0.7).any())


def suppress(boxes: FloatArray, scores: FloatArray, limit: float) -> IntArray:
    """Give the boxes, best first, that no better kept box overlaps by more than `limit`."""
    order, kept = np.argsort(-scores, kind="stable"), []
    while len(order) > 1:
        kept.append(order[0])
        order = order[1:][overlaps(boxes[order[0]], boxes[order[1:]]) <= limit]
    return np.array([*kept, *order], np.int64)


def squares(boxes: FloatArray) -> FloatArray:
    """Widen each box about its centre to a square."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    halves = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) / 2
    return np.concatenate([centres - halves, centres + halves], axis=1, dtype=np.float32)
