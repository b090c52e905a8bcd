"""What became of a file, and what in it deserves a look."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from facewright.anonymize.likeness import Judge
from facewright.anonymize.new_faces import NewFaces
from facewright.anonymize.painters import Painter
from facewright.anonymize.scanners import Scanner
from facewright.arrays import Embeddings

Concern = Literal[
    "no_face",
    "left_visible",
    "filled_instead",
    "doubtful_face",
    "face_lost",
    "first_frame_only",
    "cut_short",
    "streams_dropped",
]
MEANINGS: dict[Concern, str] = {
    "no_face": "no face found",
    "left_visible": "a face left visible by consent",
    "filled_instead": "a face filled, being too small, turned or unclear, or still recognisable",
    "doubtful_face": "a doubtful face covered, so others may be missed",
    "face_lost": "a face lost, and covered where it was expected",
    "first_frame_only": "only the first frame or page kept",
    "cut_short": "the video ends before its stated length",
    "streams_dropped": "subtitles, data or further pictures left out",
}


class Tools(NamedTuple):
    """What one file is treated with."""

    scanner: Scanner
    painter: Painter | None
    judge: Judge | None
    """There is one wherever there is a painter or a reference."""
    references: Embeddings | None
    allow_no_face: bool

    def redraw_or_fill(self, matched: Mapping[int, bool]) -> set[int]:
        """Give the tracks to fill, of those that may match, by whether each is a likely match.

        Only a faint match can be put down to the identity that was drawn. A likely one may come
        from what is left of the real face, and further draws would let that pass by luck.
        """
        faint = {track for track, likely in matched.items() if not likely}
        again = faint and isinstance(self.painter, NewFaces) and self.painter.redraw(faint)
        return set(matched) - faint if again else set(matched)


class Look(NamedTuple):
    """A reason to look at a file, and in a video the seconds from its start at which to look."""

    concern: Concern
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Outcome:
    """What was done to one file. In a video, a face is a track."""

    held_back: str | None = None
    """Why nothing was written."""
    covered: int = 0
    filled: int = 0
    """Those that were filled, in one frame at least, though another method was asked for."""
    bodies: int = 0
    left_visible: int = 0
    frames: int = 0
    looks: list[Look] = field(default_factory=list)


NO_FACE = Outcome(held_back="no face found for certain; if there is none, pass --allow-no-face")
