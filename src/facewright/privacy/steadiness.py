"""How steady a disguise is in a video: its flicker, and whether a face stays one person."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from facewright.anonymize.clip import open_clip
from facewright.arrays import Embeddings, Image
from facewright.models.align import align
from facewright.models.boxes import Face, overlaps
from facewright.models.detect import Detector
from facewright.models.embed import Recogniser
from facewright.privacy.shares import Figures, estimates

_SAME_PLACE = 0.4
_SIDE = 64
"""Faces are compared at this size, so that a figure does not depend on the video's."""
_SMALLEST = 40


class Step(NamedTuple):
    """What happened to one face from one frame to the next."""

    flicker: float
    """Grey levels by which the face changed more than the original, its motion taken out."""
    likeness: float
    """The cosine between the two disguised faces, or minus infinity if either is not detected."""


class _Seen(NamedTuple):
    original: Image
    output: Image
    faces: list[Face]
    """In the original."""
    vectors: list[Embeddings | None]
    """Of the face that the detector finds in the same place of the output."""


def _at(faces: list[Face], place: Face) -> int | None:
    shares = overlaps(place.box_xyxy, np.array([face.box_xyxy for face in faces]).reshape(-1, 4))
    return int(shares.argmax()) if shares.max(initial=0) > _SAME_PLACE else None


def _grey(frame: Image, face: Face) -> Image:
    left, top, right, bottom = face.box_xyxy.round().clip(0).astype(int)
    patch = cv2.cvtColor(frame[top:bottom, left:right], cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(patch, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))


def _flicker(face: Face, first: _Seen, then: _Seen) -> float:
    pairs = (first.original, then.original), (first.output, then.output)
    patches = [[_grey(frame, face) for frame in pair] for pair in pairs]
    dense = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = dense.calc(patches[0][0], patches[0][1], None)  # type: ignore[call-overload]
    places = flow + np.mgrid[:_SIDE, :_SIDE].T.astype(np.float32)
    inside = ((places >= 0) & (places <= _SIDE - 1)).all(axis=2)
    before, after = (
        cv2.absdiff(cv2.remap(later, places, None, cv2.INTER_LINEAR), earlier)[inside].mean()
        for earlier, later in patches
    )
    return float(after - before)


def _frames(file: Path) -> Iterator[Image]:
    with open_clip(file) as clip:
        yield from (frame.image for frame in clip.frames())


def _look(original: Image, output: Image, detector: Detector, recogniser: Recogniser) -> _Seen:
    faces, found = (detector.all_faces(frame, _SMALLEST) for frame in (original, output))
    vectors = [
        None if at is None else recogniser.embed(align(output, found[at].landmarks)[None])[0]
        for at in (_at(found, face) for face in faces)
    ]
    return _Seen(original, output, faces, vectors)


def steps(source: Path, out: Path, detector: Detector, recogniser: Recogniser) -> Iterator[Step]:
    """Follow each face that the detector finds in two frames in a row of the `source` video."""
    both = zip(_frames(source), _frames(out), strict=True)
    for first, then in pairwise(_look(*frames, detector, recogniser) for frames in both):
        for face, earlier in zip(first.faces, first.vectors, strict=True):
            if (at := _at(then.faces, face)) is not None:
                later = then.vectors[at]
                likeness = -np.inf if earlier is None or later is None else float(earlier @ later)
                yield Step(_flicker(face, first, then), likeness)


def steadiness(clips: Sequence[Sequence[Step]], threshold: float) -> Figures:
    """Give the flicker, and the share of steps whose faces match. Intervals resample clips."""
    numbers = np.repeat(np.arange(len(clips)), [len(clip) for clip in clips])
    flicker, likeness = np.reshape([step for clip in clips for step in clip], (-1, 2)).T
    continuity = estimates(numbers, continuity=likeness > threshold)
    return estimates(numbers, rates=False, flicker=flicker) | continuity
