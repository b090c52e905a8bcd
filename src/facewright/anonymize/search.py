"""Finds every face in a picture, whichever way up it is."""

import cmath
from collections.abc import Iterable
from dataclasses import replace
from math import ceil, pi
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facewright.anonymize.scanners import FINEST, Scanner
from facewright.models.boxes import Face, overlaps
from facewright.models.pyramid import Pyramid

_SAME_FACE, _PART_OF_FACE, _AROUND = 0.35, 0.7, 2.5
_CROWD, _CROWD_REACH, _CROWD_RATIO = 3, 4, 2  # so many faces, within so many sizes, so unequal
_SIDE_SHARE = 0.3
_TILT, _TILTED_SIZE = 0.6, 1.4
_DETAIL = 24  # a resampled view keeps this many pixels of the smallest face
_NEAR_FACE, _NEAR_VIEW = 40, 96
_ASKEW = 0.25  # radians between two readings of one face, beyond which one is wrong
_NEVER_DRAWN = 24  # pixels
_XY = np.array([1, 1j])


class Found(NamedTuple):
    """A face, and whether the detector is sure of it."""

    face: Face
    sure: bool


def centre(face: Face) -> complex:
    """Give the middle of a face's box as x + yj."""
    return complex(face.box_xyxy.reshape(2, 2).mean(axis=0) @ _XY)


def _roll(face: Face) -> float:
    """Give the angle from upright, by the line from eyes to mouth, which a profile has too."""
    points = face.landmarks @ _XY
    return cmath.phase((points[3] + points[4] - points[0] - points[1]) / 1j)


def _scan_view(
    scanner: Scanner,
    pyramid: Pyramid,
    middle: complex,
    step: complex,
    size_wh: tuple[int, int],
    smallest: float,
    least: float,
) -> list[Face]:
    """Scan a view that `step` scales and turns, and give its faces in the picture's pixels."""
    corner = middle - step * complex(*size_wh) / 2
    view = Pyramid(pyramid.view(corner, step, *size_wh))
    faces = []
    for face in scanner.scan(view, smallest / abs(step), least):
        at = corner + step * centre(face)
        sides = face.box_xyxy[2:] - face.box_xyxy[:2]
        # The box around the turned ellipse.
        x, y = np.hypot(sides * step.real, sides[::-1] * step.imag) / 2
        box = np.array([at.real - x, at.imag - y, at.real + x, at.imag + y], np.float32)
        points = corner + step * ((face.landmarks + 0.5) @ _XY)
        landmarks = np.stack([points.real, points.imag], axis=1, dtype=np.float32) - 0.5
        faces.append(Face(box, landmarks, face.score))
    return faces


def _scan_turned(
    scanner: Scanner, pyramid: Pyramid, angle: float, smallest: float, least: float
) -> list[Face]:
    step = cmath.rect(max(smallest / _DETAIL, 1), angle)
    sides = np.array([pyramid.width, pyramid.height])
    width, height = (sides * abs(step.real) + sides[::-1] * abs(step.imag)) / abs(step) ** 2
    size_wh = ceil(width - 1e-6), ceil(height - 1e-6)
    return _scan_view(scanner, pyramid, complex(*sides) / 2, step, size_wh, smallest, least)


def _scan_sides(scanner: Scanner, pyramid: Pyramid, smallest: float) -> list[Face]:
    """Find faces that the left or right edge halves: beside their mirror image they are whole."""
    step = max(smallest / _DETAIL, 1)
    width = ceil(min(pyramid.width, pyramid.height) * _SIDE_SHARE / step)
    faces = []
    for edge, half in ((0, 1), (pyramid.width, -1)):
        start = edge if half > 0 else edge - width * step
        strip = pyramid.view(complex(start), step, width, ceil(pyramid.height / step))
        whole = Pyramid(np.hstack([strip[:, ::-1], strip][::half]))
        for face in scanner.scan(whole, smallest / step, (scanner.least + scanner.sure) / 2):
            if abs(centre(face).real - width) < face.size / 4:
                faces.append(face.shifted(-width, 0).scaled(step).shifted(edge, 0))
    return faces


def is_among(face: Face, others: list[Face]) -> bool:
    """Say whether a face is one of the others, found again."""
    boxes = np.array([other.box_xyxy for other in others]).reshape(-1, 4)
    return bool((overlaps(face.box_xyxy, boxes) > _SAME_FACE).any())


def _distinct(faces: Iterable[Face], sure: float) -> list[Found]:
    """Keep the best of each face's boxes. A doubtful box in or just around a better one goes."""
    ranked = sorted(faces, key=lambda face: -face.score)
    boxes = np.array([face.box_xyxy for face in ranked]).reshape(-1, 4)
    sizes = np.array([face.size for face in ranked])
    doubtful = np.array([face.score < sure for face in ranked])
    kept, gone = [], np.zeros(len(ranked), bool)
    for row, face in enumerate(ranked):
        if not gone[row]:
            kept.append(Found(face, face.score >= sure))
            part = overlaps(face.box_xyxy, boxes, of_smaller=True) > _PART_OF_FACE
            gone |= overlaps(face.box_xyxy, boxes) > _SAME_FACE
            gone |= part & doubtful & (sizes < _AROUND * face.size)
    return kept


def find_faces(
    scanner: Scanner, pyramid: Pyramid, smallest: float = FINEST, turned: float | None = None
) -> list[Found]:
    """Find upright faces from `smallest` px, and with `turned` the others from that size.

    A turn that shows more faces than those before it may be the right way up, and is searched as
    closely as the first.
    """
    faces = scanner.scan(pyramid, smallest, scanner.least)
    for eighths in (2, 6, 4, 1, 3, 5, 7) if turned else ():
        # A slanted view has twice the pixels, and the turns beside it find most of its faces.
        angle, size = eighths * pi / 4, (turned or 0) * (2 if eighths % 2 else 1)
        known = [face for face in faces if face.score >= scanner.sure]
        more = _scan_turned(scanner, pyramid, angle, size, scanner.sure)
        new = [face for face in more if not is_among(face, known)]
        faces += new
        if len(new) > len(known):
            faces += _scan_turned(scanner, pyramid, angle, smallest, scanner.least)
    if turned:
        # Anything mirrored looks a little like a face, so these count only as doubtful.
        faces += [replace(f, score=scanner.least) for f in _scan_sides(scanner, pyramid, turned)]
    return _distinct(faces, scanner.sure)


def _in_crowd(face: Face, middles: NDArray[np.complex128], sizes: NDArray[np.float64]) -> bool:
    """Say whether several of the faces with these centres and sizes are near and alike in size."""
    alike = np.maximum(sizes / face.size, face.size / sizes) < _CROWD_RATIO
    near = np.abs(middles - centre(face)) < _CROWD_REACH * sizes
    return bool((alike & near).sum() >= _CROWD)


def with_hidden_faces(scanner: Scanner, pyramid: Pyramid, found: list[Found]) -> list[Found]:
    """Add the half-hidden and bowed faces of a crowd, where a faint sign is likelier to be one."""
    faces = [face for face, _ in found]
    middles, sizes = np.array([centre(f) for f in faces]), np.array([f.size for f in faces])
    crowd = [face for face, sure in found if sure and _in_crowd(face, middles, sizes)]
    if not crowd:
        return found
    smallest = max(min(face.size for face in crowd) / _CROWD_RATIO, FINEST)
    more = scanner.scan(pyramid, smallest, scanner.faint)
    for angle in (_TILT, -_TILT):
        more += _scan_turned(scanner, pyramid, angle, smallest * _TILTED_SIZE, scanner.least)
    sure = [face for face, sure in found if sure]
    more = [f for f in more if _in_crowd(f, middles, sizes) and not is_among(f, sure)]
    return _distinct(faces + more, scanner.sure)


def _look_near(scanner: Scanner, pyramid: Pyramid, last: Face, angle: float) -> list[Face]:
    step = cmath.rect(last.size / _NEAR_FACE, angle)
    size_wh, smallest = (_NEAR_VIEW, _NEAR_VIEW), last.size * FINEST / _NEAR_FACE * 1.5
    faces = _scan_view(scanner, pyramid, centre(last), step, size_wh, smallest, scanner.least)
    return [face for face in faces if is_among(face, [last])]


def _best(faces: Iterable[Face]) -> Face | None:
    return max(faces, key=lambda face: face.score, default=None)


def find_near(scanner: Scanner, pyramid: Pyramid, last: Face) -> Found | None:
    """Look for a face again, enlarged and upright, about where it is expected."""
    best = _best(_look_near(scanner, pyramid, last, _roll(last)))
    return Found(best, best.score >= scanner.sure) if best else None


def _is_askew(face: Face, other: Face) -> bool:
    return abs(cmath.phase(cmath.rect(1, _roll(face) - _roll(other)))) > _ASKEW


def right_way_up(scanner: Scanner, pyramid: Pyramid, face: Face, last: Face | None = None) -> Face:
    """Give a face the landmarks of the turn in which it looks most like one.

    A detector can be sure of a face that is tilted or upside down, and read it as upright. That
    serves for a cover, but a new face drawn by such landmarks would leave some of the real one.
    With the answer for the `last` frame, only that turn is tried.
    """
    if face.size < _NEVER_DRAWN:
        return face
    turns = [_roll(last)] if last else [_roll(face) + quarters * pi / 2 for quarters in range(4)]
    seen = [each for angle in turns for each in _look_near(scanner, pyramid, face, angle)]
    best = _best([face, *seen]) or face
    if not _is_askew(best, face):
        return face
    best = _best([best, *_look_near(scanner, pyramid, best, _roll(best))]) or best
    return replace(face, landmarks=best.landmarks)
