"""Follows each face through a shot, forwards and backwards, also where the detector loses it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, islice

import cv2
import numpy as np

from facewright.anonymize.scanners import Scanner
from facewright.anonymize.search import Found, centre, find_near, is_among, right_way_up
from facewright.anonymize.smoothing import Placed, Sighting, around, smooth
from facewright.anonymize.sweep import CLOSE_EVERY, Swept
from facewright.arrays import Image
from facewright.models.boxes import Face, overlaps
from facewright.models.pyramid import Pyramid

_LEAD_FRAMES = 12
_HOLD_SECONDS = 1.0
_LINKED = 0.25
_PATCH, _SURROUNDINGS = 32, 96
_LEAST_CORRELATION, _CLEAR_CORRELATION = 0.5, 0.8
# A long track is smoothed and handed over in pieces, each with some of its neighbours' frames.
_PIECE, _CONTEXT = 300, 30

_Reread = Callable[[Pyramid, Face, Face | None], Face] | None
"""Corrects the landmarks of a sighting. The tracking itself goes by those that were found."""


def _patch(frame: Swept, middle: complex, step: float, side: int) -> Image:
    view = frame.pyramid.view(middle - step * side * (0.5 + 0.5j), step, side, side)
    return np.asarray(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY))


class _Trail:
    """A face's sightings in the order in which frames are visited, which may be backwards."""

    def __init__(self, frame: Swept, found: Found, reread: _Reread) -> None:
        self.sightings: list[Sighting] = []
        self.missed, self._reread = 0, reread
        self.add(frame, found, found.face)

    def add(self, frame: Swept, found: Found | None, expected: Face) -> None:
        self.face = found.face if found else expected
        self.missed = 0 if found else self.missed + 1
        if found:
            self._anchor = self.face
            self.last_seen = frame.seconds
            self._looks = _patch(frame, centre(self.face), self.face.size / _PATCH, _PATCH)
        # Pixels can mislead, so the last place that was beyond doubt stays covered too.
        reach = around(self.face.box_xyxy, self._anchor.box_xyxy)
        face = self.face
        if found and self._reread:
            goes_on = self.sightings and self.sightings[-1].seen and frame.number % CLOSE_EVERY
            face = self._reread(frame.pyramid, face, self.sightings[-1].face if goes_on else None)
        self.sightings.append(Sighting(frame.number, frame.seconds, face, reach, bool(found)))

    def expect(self, frame: Swept) -> Face:
        """Move the face to where the pixels most resemble it as it was last seen."""
        step = self.face.size / _PATCH
        nearby = _patch(frame, centre(self.face), step, _SURROUNDINGS)
        likeness = cv2.matchTemplate(nearby, self._looks, cv2.TM_CCOEFF_NORMED)
        worst, best, _, at = cv2.minMaxLoc(likeness)
        if best < _LEAST_CORRELATION or best == worst:
            return self.face
        x, y = ((np.array(at) - (_SURROUNDINGS - _PATCH) / 2) * step).tolist()
        moved = self.face.shifted(x, y)
        if best >= _CLEAR_CORRELATION:
            self._anchor = moved
        return moved


class _Track(_Trail):
    """A trail that began with a look back through the frames before."""

    def __init__(
        self,
        number: int,
        frame: Swept,
        found: Found,
        past: Iterable[Swept],
        scanner: Scanner,
        reread: _Reread,
    ) -> None:
        self.number, self.sure, self._handed_over = number, False, 0
        super().__init__(frame, found, reread)
        back = _Trail(frame, found, reread)
        for earlier in islice(past, _LEAD_FRAMES if found.sure else CLOSE_EVERY):
            expected = back.expect(earlier)
            near = find_near(scanner, earlier.pyramid, expected)
            if near and is_among(near.face, [face for face, sure in earlier.found if sure]):
                break  # from here back, another track has it
            back.add(earlier, near, expected)
        self.sightings = back.sightings[::-1]

    def add(self, frame: Swept, found: Found | None, expected: Face) -> None:
        super().add(frame, found, expected)
        self.sure |= bool(found and found.sure)

    def is_over(self, now: float) -> bool:
        held = self.sure and now - self.last_seen <= _HOLD_SECONDS
        return self.missed >= CLOSE_EVERY and not held

    def hand_over(self, ended: bool) -> list[Placed]:
        """Give the smoothed frames that no later sighting will change."""
        rows = self.sightings
        if not ended and len(rows) < _PIECE:
            return []
        # A doubtful box that a closer look at the frames around does not confirm is noise.
        if not self.sure and len(rows) > CLOSE_EVERY and sum(row.seen for row in rows) == 1:
            return []
        placed = smooth(rows, self.number, self.sure)[self._handed_over :]
        self.sightings, self._handed_over = rows[-2 * _CONTEXT :], _CONTEXT
        return placed if ended else placed[:-_CONTEXT]


def _advance(tracks: list[_Track], frame: Swept, scanner: Scanner) -> list[Found]:
    """Extend every track into a frame, and give the faces that belong to none."""
    expected = [track.expect(frame) for track in tracks]
    boxes = np.array([found.face.box_xyxy for found in frame.found]).reshape(-1, 4)
    pairs = [
        (track.missed, -share, row, column)
        for row, track in enumerate(tracks)
        for place in (expected[row], track.face)
        for column, share in enumerate(overlaps(place.box_xyxy, boxes).tolist())
        if share > _LINKED
    ]
    free, linked = dict(enumerate(frame.found)), dict[int, Found]()
    for _, _, row, column in sorted(pairs):
        if row not in linked and column in free:
            linked[row] = free.pop(column)
    for row, track in enumerate(tracks):
        found = linked.get(row)
        near = None if found else find_near(scanner, frame.pyramid, expected[row])
        if near and not is_among(near.face, [face for face, _ in frame.found]):
            frame.found.append(found := near)
        track.add(frame, found, expected[row])
    return list(free.values())


def follow(frames: Iterable[Swept], scanner: Scanner, to_draw: bool) -> Iterator[Placed]:
    """Yield where each track's face is in each of its frames, in no set order.

    `to_draw` gives the same tracks, with landmarks that a new face can be drawn by.
    """
    reread = partial(right_way_up, scanner) if to_draw else None
    tracks: list[_Track] = []
    past: deque[Swept] = deque(maxlen=_LEAD_FRAMES)
    numbers = count()
    for frame in frames:
        if frame.starts_shot:
            past.clear()
        going_on = []
        for track in tracks:
            ended = frame.starts_shot or track.is_over(frame.seconds)
            yield from track.hand_over(ended)
            if not ended:
                going_on.append(track)
        new = _advance(going_on, frame, scanner)
        begun = [_Track(next(numbers), frame, found, past, scanner, reread) for found in new]
        tracks = going_on + begun
        past.appendleft(frame)
    for track in tracks:
        yield from track.hand_over(ended=True)
