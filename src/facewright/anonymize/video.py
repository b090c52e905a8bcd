"""Hides the faces in a video: one pass to find and follow them, another to paint them."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from facewright.anonymize.clip import Clip, Frame, open_clip
from facewright.anonymize.likeness import Judge
from facewright.anonymize.new_faces import NewFaces
from facewright.anonymize.outcome import NO_FACE, Look, Outcome, Tools
from facewright.anonymize.painters import paint
from facewright.anonymize.plan import Plan
from facewright.anonymize.recording import record
from facewright.anonymize.steadying import study
from facewright.anonymize.sweep import sweep
from facewright.anonymize.tracking import follow
from facewright.arrays import Embeddings, FloatArray
from facewright.files import atomic
from facewright.progress import progress

_MISSING_SECONDS = 1.0


class _Reading:
    """A first pass over a clip, which finds out how long it really is."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self.frames, self.seconds = clip, 0, 0.0

    def __iter__(self) -> Iterator[Frame]:
        expected = round(self._clip.stated_seconds * self._clip.rate)
        with progress("Finding faces", expected, "frames") as advance:
            for frame in self._clip.frames():
                self.frames += 1
                self.seconds = frame.seconds + float(frame.stored.duration * self._clip.time_base)
                advance(1)
                yield frame

    def looks(self) -> Iterator[Look]:
        if self._clip.stated_seconds - self.seconds > _MISSING_SECONDS:
            yield Look("cut_short", self.seconds, self.seconds)
        if len(self._clip.container.streams) > 1 + len(self._clip.sounds):
            yield Look("streams_dropped")


def _let_through(
    source: Path, plan: Plan, judge: Judge, references: Embeddings, total: int
) -> None:
    with open_clip(source) as clip, progress("Matching references", total, "frames") as advance:
        for index, frame in enumerate(clip.frames()):
            targets = plan.targets(index)
            likeness = judge.recognise(frame.image, [t.face for t in targets], references)
            plan.note_likeness(index, targets, *likeness)
            advance(1)
    plan.let_through()


def _write(
    source: Path, out: Path, plan: Plan, tools: Tools, to_fill: set[int], total: int
) -> None:
    with open_clip(source) as clip, progress("Writing", total, "frames") as advance:

        def hide(index: int, frame: Frame) -> None:
            filled = paint(frame.image, plan.targets(index), tools.painter, to_fill)
            if tools.painter:
                plan.note_filled(index, filled)
            advance(1)

        record(clip, out, hide)


def _recognisable(source: Path, out: Path, plan: Plan, judge: Judge, total: int) -> dict[int, bool]:
    """Give the tracks whose painted face, in any frame as encoded, may match its original.

    With each comes whether the match is likely. Where a face was not seen, the place may be bare
    wall, which matches itself. There the original is the track's sighting before, or its first.
    """
    matched: dict[int, bool] = {}
    originals: dict[int, FloatArray] = {}
    waiting: dict[int, list[FloatArray]] = {}
    with (
        open_clip(source) as before,
        open_clip(out) as after,
        progress("Checking", total, "frames") as advance,
    ):
        for index, (old, new) in enumerate(zip(before.frames(), after.frames(), strict=True)):
            targets = [t for t in plan.targets(index, "NOT filled") if not matched.get(t.track)]
            originals = {t.track: originals[t.track] for t in targets if t.track in originals}
            for face, _, track, seen, _ in targets:
                if seen:
                    originals[track] = judge.embed(old.image, [face])
                waiting.setdefault(track, []).append(judge.embed(new.image, [face]))
                if track in originals:
                    outputs = np.concatenate(waiting.pop(track))
                    possible, likely = judge.compare(originals[track], outputs)
                    if possible.any():
                        matched[track] = bool(likely.any())
            advance(1)
    return matched | dict.fromkeys(waiting, True)  # what could not be compared is filled as well


def anonymize_video(source: Path, out: Path, tools: Tools, threads: int) -> Outcome:
    """Write a video with its faces hidden, unless it is held back."""
    with open_clip(source) as clip:
        reading = _Reading(clip)
        frames = sweep(reading, tools.scanner, threads)
        plan = Plan(follow(frames, tools.scanner, to_draw=isinstance(tools.painter, NewFaces)))
        looks = list(reading.looks())
    with closing(plan):
        if not plan.count("sure"):
            if not tools.allow_no_face:
                return NO_FACE
            looks.append(Look("no_face"))
        if tools.judge and tools.references is not None:
            _let_through(source, plan, tools.judge, tools.references, reading.frames)
        if isinstance(tools.painter, NewFaces):
            study(source, plan, tools.painter, reading.frames)
        to_fill: set[int] = set()
        with atomic(out) as partial:
            _write(source, partial, plan, tools, to_fill, reading.frames)
            while tools.painter and tools.judge:
                matched = _recognisable(source, partial, plan, tools.judge, reading.frames)
                if not matched:
                    break
                to_fill |= tools.redraw_or_fill(matched)
                _write(source, partial, plan, tools, to_fill, reading.frames)
        return Outcome(
            covered=plan.count("NOT visible"),
            filled=plan.count("filled"),
            left_visible=plan.count("visible"),
            frames=reading.frames,
            looks=[*plan.looks(), *looks],
        )
