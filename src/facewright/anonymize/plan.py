"""Where every face of a video is, kept on disk so that memory does not grow with its length."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from facewright.anonymize.outcome import Concern, Look
from facewright.anonymize.painters import Target
from facewright.anonymize.smoothing import Placed
from facewright.arrays import BoolArray
from facewright.models.boxes import Face

_TABLE = """CREATE TABLE faces (
    frame, track, seconds, geometry, score, seen, sure,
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

    def targets(self, frame: int) -> list[Target]:
        """Give the faces to hide in a frame."""
        query = "SELECT geometry, score, track, seen FROM faces WHERE frame = ? AND NOT visible"
        return [_unpacked(*row) for row in self._db.execute(query, (frame,))]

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
        query = "UPDATE faces SET filled = 1 WHERE frame = ? AND track = ?"
        self._db.executemany(query, [(frame, track) for track in tracks])

    def painted(self, frame: int) -> list[Target]:
        """Give the faces in a frame that are neither filled nor left visible."""
        query = "SELECT track FROM faces WHERE frame = ? AND filled"
        filled = {track for (track,) in self._db.execute(query, (frame,))}
        return [target for target in self.targets(frame) if target.track not in filled]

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


def _unpacked(geometry: bytes, score: float, track: int, seen: int) -> Target:
    values = np.frombuffer(geometry, np.float32)
    return Target(Face(values[:4], values[8:].reshape(5, 2), score), values[4:8], track, bool(seen))
