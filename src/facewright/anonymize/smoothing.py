"""Smooths a track's boxes and landmarks with a spline, and carries them across its gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_smoothing_spline

from facewright.anonymize.painters import Target
from facewright.arrays import FloatArray
from facewright.models.boxes import Face

_CUTOFF_HZ = 3.0  # a head moves more slowly than this, and a detector's jitter faster
_FEWEST_FOR_SPLINE = 5
# The painter's margin takes up small differences, so a sighting widens the cover only past them.
_SEEN_REACH, _EXPECTED_REACH = 0.9, 1.15
_JITTER = 0.03  # of a face's size; landmarks that move further together have really moved


class Sighting(NamedTuple):
    """Where a face was seen in a frame, or else where it was expected."""

    frame: int
    seconds: float
    face: Face
    reach_xyxy: FloatArray
    seen: bool


class Placed(NamedTuple):
    """A face to hide in one frame."""

    frame: int
    seconds: float
    target: Target
    sure: bool
    """Whether the detector has been sure of this track."""


def around(boxes: NDArray[np.floating], others: NDArray[np.floating]) -> FloatArray:
    """Give the box that takes in both, for one pair or row by row."""
    corners = np.minimum(boxes, others)[..., :2], np.maximum(boxes, others)[..., 2:]
    return np.concatenate(corners, axis=-1, dtype=np.float32)


def spline(
    seconds: NDArray[np.float64], values: NDArray[np.float64], cutoff_hz: float = _CUTOFF_HZ
) -> NDArray[np.float64]:
    """Smooth each column of (frames, values)."""
    if len(seconds) < _FEWEST_FOR_SPLINE or not values.size:
        return values
    stiffness = 1 / np.median(np.diff(seconds)) / (2 * np.pi * cutoff_hz) ** 4
    return np.asarray(make_smoothing_spline(seconds, values, lam=stiffness)(seconds))


def _caught_up(smoothed: Face, seen: Face) -> Face:
    """Follow a shaking camera, which a spline does not: a new face would slide off the real one."""
    lag = (seen.landmarks - smoothed.landmarks).mean(axis=0)
    distance, allowed = float(np.hypot(*lag)), _JITTER * smoothed.size
    if distance <= allowed:
        return smoothed
    return smoothed.shifted(*(lag * (1 - allowed / distance)).tolist())


def smooth(sightings: Sequence[Sighting], track: int, sure: bool) -> list[Placed]:
    """Place a face in each of a track's frames."""
    seconds = np.array([row.seconds for row in sightings])
    seen = np.array([row.seen for row in sightings])
    raw = np.array([[*row.face.box_xyxy, *row.face.landmarks.ravel()] for row in sightings], float)
    # Within a gap, the sightings on both sides say more than the pixels did.
    gap = ~seen & np.maximum.accumulate(seen) & np.maximum.accumulate(seen[::-1])[::-1]
    bridged = np.stack([np.interp(seconds, seconds[~gap], of[~gap]) for of in raw.T], axis=1)
    smoothed = spline(seconds, bridged).astype(np.float32)

    starts, ends = np.hsplit(np.array([row.reach_xyxy for row in sightings]), 2)
    middles, halves = (starts + ends) / 2, (ends - starts) / 2
    halves *= np.where(seen, _SEEN_REACH, _EXPECTED_REACH)[:, None]
    reaches = around(smoothed[:, :4], np.hstack([middles - halves, middles + halves]))
    placed = []
    for row, values, reach in zip(sightings, smoothed, reaches, strict=True):
        face = Face(values[:4], values[4:].reshape(5, 2), row.face.score)
        face = _caught_up(face, row.face) if row.seen else face
        placed.append(Placed(row.frame, row.seconds, Target(face, reach, track, row.seen), sure))
    return placed
