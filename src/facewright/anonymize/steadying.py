"""Keeps new faces from flickering: one pass studies them, and then their shapes are smoothed."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from facewright.anonymize.clip import open_clip
from facewright.anonymize.new_faces import NewFaces
from facewright.anonymize.plan import Plan, Studied
from facewright.anonymize.smoothing import spline
from facewright.progress import progress

_CUTOFF_HZ = 5.0  # lips move faster than a head
_SHORTEST_RUN = 8
_PIECE, _CONTEXT = 300, 30


def steady(track: Sequence[Studied]) -> Iterator[Studied]:
    """Smooth each run of a track's frames that can be drawn.

    A face that showed for only a moment beside filled frames would flash, so it is filled too.
    """
    for drawn, rows in groupby(track, lambda row: row.shape is not None):
        run = list(rows)
        if drawn and len(run) >= min(_SHORTEST_RUN, len(track)):
            shapes = np.array([row.shape for row in run], float)
            seconds = np.array([row.seconds for row in run])
            smoothed = spline(seconds, shapes.reshape(len(run), -1), _CUTOFF_HZ)
            for row, shape in zip(run, smoothed.reshape(shapes.shape), strict=True):
                yield row._replace(shape=shape.astype(np.float32))


def study(source: Path, plan: Plan, faces: NewFaces, total: int) -> None:
    """Give a shape to each face in the plan that is to be drawn."""
    with open_clip(source) as clip, progress("Studying faces", total, "frames") as advance:
        for index, frame in enumerate(clip.frames()):
            for target in plan.targets(index, "sure"):
                shape = faces.study(frame.image, target)
                # A rehearsal: frames that the generator declines must be known before any is drawn.
                if shape is not None and faces.draw(frame.image, target._replace(shape=shape)):
                    plan.note_shape("found", index, target.track, shape)
            advance(1)
    for start in range(0, total, _PIECE):
        for track, rows in plan.studied(start - _CONTEXT, start + _PIECE + _CONTEXT):
            for frame_number, _, shape in steady(rows):
                if shape is not None and start <= frame_number < start + _PIECE:
                    plan.note_shape("shape", frame_number, track, shape)
