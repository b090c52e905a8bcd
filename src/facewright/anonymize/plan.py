"""Where every face of a video is, kept on disk so that memory does not grow with its length."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from facewright.anonymize.outcome import Concern, Look
from facewright.anonymize.painters import Target
from facewright.anonymize.smoothing import Placed
from facewright.arrays import BoolArray, FloatArray
from facewright.models.boxes import Face

_TABLE = """CREATE TABLE faces (
    frame, track, seconds, geometry, score, seen, sure, found, shape,
    certain DEFAULT 0, likely DEFAULT 0, visible DEFAULT 0, filled DEFAULT 0,
    PRIMARY KEY (frame, track)) WITHOUT ROWID"""
# One frame's match may be chance, and a track may slip from one person to another.
_LET_THROUGH = """UPDATE faces SET visible = 1 WHERE sure AND likely AND (frame, track) IN (
    SELECT frame, track FROM (
        SELECT frame, track, avg(certain) OVER (
            PARTITION BY track ORDER BY frame ROWS BETWEEN 7 PRECEDING AND 7 FOLLOWING) AS share
        FROM faces)
    WHERE share > 0.5)"""
_CONCERNS: dict[Concern, str] = {
    "left_visible": "visible",
    "filled_instead": "filled",
    "doubtful_face": "seen AND NOT sure",
    "face_lost": "sure AND NOT seen",
}
_JOINED_SECONDS = 1.0


class Studied(NamedTuple):
    """A face's shape in one frame, if it can be drawn there."""

    frame: int
    seconds: float
    shape: FloatArray | None


class Plan:
    """The faces of each frame, and what has been decided about them."""

    def __init__(self, placed: Iterable[Placed]) -> None:
        self._db = sqlite3.connect("")  # a file with no name, gone when it is closed
        self._db.execute(_TABLE)
        self._db.executemany(
            "INSERT INTO faces (frame, track, seconds, geometry, score, seen, sure) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                (frame, t.track, seconds, _packed(t), t.face.score, t.seen, sure)
                for frame, seconds, t, sure in placed
            ),
        )

    def close(self) -> None:
        """Free the file."""
        self._db.close()

    def targets(self, frame: int, flag: str = "TRUE") -> list[Target]:
        """Give the faces to hide in a frame, or those of them for which a condition holds."""
        query = (
            "SELECT geometry, score, track, seen, shape FROM faces "
            f"WHERE frame = ? AND NOT visible AND {flag}"
        )
        return [_unpacked(*row) for row in self._db.execute(query, (frame,))]

    def note_shape(
        self, kind: Literal["found", "shape"], frame: int, track: int, shape: FloatArray
    ) -> None:
        """Record a face's shape as it was found, or as it is to be drawn."""
        query = f"UPDATE faces SET {kind} = ? WHERE frame = ? AND track = ?"
        self._db.execute(query, (shape.astype(np.float32).tobytes(), frame, track))

    def studied(self, start: int, stop: int) -> list[tuple[int, list[Studied]]]:
        """Give each track's shapes as they were found in these frames."""
        query = (
            "SELECT track, frame, seconds, found FROM faces WHERE frame >= ? AND frame < ? "
            "ORDER BY track, frame"
        )
        tracks = groupby(self._db.execute(query, (start, stop)), lambda row: row[0])
        return [
            (track, [Studied(frame, seconds, _shape(found)) for _, frame, seconds, found in rows])
            for track, rows in tracks
        ]

    def note_likeness(
        self, frame: int, targets: Sequence[Target], certain: BoolArray, likely: BoolArray
    ) -> None:
        """Record how much each face in a frame looks like someone who consented."""
        rows = zip(certain.tolist(), likely.tolist(), targets, strict=True)
        self._db.executemany(
            "UPDATE faces SET certain = ?, likely = ? WHERE frame = ? AND track = ?",
            [(*likeness, frame, target.track) for *likeness, target in rows],
        )

    def let_through(self) -> None:
        """Leave a face that is likely of someone who consented, and mostly certain nearby."""
        self._db.execute(_LET_THROUGH)

    def note_filled(self, frame: int, tracks: Iterable[int]) -> None:
        """Record the faces in a frame that were filled, though another method was asked for."""
        self._db.execute("UPDATE faces SET filled = 0 WHERE frame = ?", (frame,))
        query = "UPDATE faces SET filled = 1 WHERE frame = ? AND track = ?"
        self._db.executemany(query, [(frame, track) for track in tracks])

    def count(self, flag: str) -> int:
        """Count the tracks with a frame in which this condition holds."""
        query = f"SELECT count(DISTINCT track) FROM faces WHERE {flag}"
        return int(self._db.execute(query).fetchone()[0])

    def looks(self) -> Iterator[Look]:
        """Yield the stretches of time that deserve a look."""
        for concern, flag in _CONCERNS.items():
            start = end = None
            for (now,) in self._db.execute(
                f"SELECT seconds FROM faces WHERE {flag} ORDER BY frame"
            ):
                if end is not None and now - end > _JOINED_SECONDS:
                    yield Look(concern, start, end)
                    start = None
                start, end = now if start is None else start, now
            if end is not None:
                yield Look(concern, start, end)


def _packed(target: Target) -> bytes:
    parts = target.face.box_xyxy, target.reach_xyxy, target.face.landmarks.ravel()
    return np.concatenate(parts, dtype=np.float32).tobytes()


def _shape(stored: bytes | None) -> FloatArray | None:
    return None if stored is None else np.frombuffer(stored, np.float32).reshape(-1, 2)


def _unpacked(geometry: bytes, score: float, track: int, seen: int, shape: bytes | None) -> Target:
    values = np.frombuffer(geometry, np.float32)
    face = Face(values[:4], values[8:].reshape(5, 2), score)
    return Target(face, values[4:8], track, bool(seen), _shape(shape))
