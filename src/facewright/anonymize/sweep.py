"""Searches every frame of a video on all cores, and marks its scene cuts."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from facewright.anonymize.clip import Frame
from facewright.anonymize.scanners import FINEST, Scanner
from facewright.anonymize.search import Found, find_faces
from facewright.arrays import FloatArray
from facewright.models.pyramid import Pyramid

CLOSE_EVERY = 6
"""Every so many frames, and on both sides of a cut, small and turned faces are looked for too."""
# Of the frame's shorter side: the smallest face in any frame, and the smallest turned one.
_ALWAYS_SHARE, _TURNED_SHARE = 1 / 30, 1 / 10
_THUMBNAIL = 32
_SAME_COLOUR, _SAME_SCENE = 8, 0.3
_CUT_CHANGE, _CUT_JUMP = 0.4, 3


class Swept(NamedTuple):
    """A frame, and the faces that a search of all of it found."""

    number: int
    seconds: float
    pyramid: Pyramid
    starts_shot: bool
    found: list[Found]


def _thumbnail(pyramid: Pyramid) -> FloatArray:
    step = max(pyramid.width, pyramid.height) / _THUMBNAIL
    width, height = (max(int(side / step), 1) for side in (pyramid.width, pyramid.height))
    return pyramid.view(0j, step, width, height).astype(np.float32)


def _change(old: FloatArray, new: FloatArray) -> float:
    """Give 1 less the correlation of two thumbnails, or 0 if much of the scene is still there."""
    if np.mean(np.abs(new - old).max(axis=2) < _SAME_COLOUR) > _SAME_SCENE:
        return 0
    old, new = (pixels - pixels.mean(axis=(0, 1)) for pixels in (old, new))
    return float(1 - np.vdot(old, new) / max(float(np.linalg.norm(old) * np.linalg.norm(new)), 1))


def _with_cuts(frames: Iterable[Frame]) -> Iterator[Swept]:
    """Mark only clear cuts: one that is missed covers too much, and a false one too little."""
    last, last_change = None, 0.0
    for index, frame in enumerate(frames):
        pyramid = Pyramid(frame.image)
        thumbnail = _thumbnail(pyramid)
        change = 0 if last is None else _change(last, thumbnail)
        # A fast pan changes much in every frame, and a cut in one.
        is_cut = last is None or change > max(_CUT_CHANGE, _CUT_JUMP * last_change)
        yield Swept(index, frame.seconds, pyramid, is_cut, [])
        last, last_change = thumbnail, change


def _search(scanner: Scanner, frame: Swept, closely: bool) -> Swept:
    side = min(frame.pyramid.width, frame.pyramid.height)
    if closely:
        turned = max(side * _TURNED_SHARE, 2 * FINEST)
        return frame._replace(found=find_faces(scanner, frame.pyramid, turned=turned))
    smallest = max(side * _ALWAYS_SHARE, 2 * FINEST)
    return frame._replace(found=find_faces(scanner, frame.pyramid, smallest))


def sweep(frames: Iterable[Frame], scanner: Scanner, threads: int) -> Iterator[Swept]:
    """Yield the frames in order with their faces, holding only a few at a time."""
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Swept]] = deque()
        for frame, following in pairwise(chain(_with_cuts(frames), [None])):
            assert frame
            at_cut = frame.starts_shot or following is None or following.starts_shot
            closely = at_cut or frame.number % CLOSE_EVERY == 0
            ahead.append(pool.submit(_search, scanner, frame, closely))
            if len(ahead) > threads + CLOSE_EVERY:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
