"""Reads a video as upright RGB frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Interpolation, VideoReformatter

from facewright.arrays import Image
from facewright.errors import UserError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".gif"}
    | {".ts", ".mts", ".m2ts", ".3gp", ".wmv", ".flv", ".ogv"}
)
MOST_FRAME_PIXELS = 8192 * 4320
# FFmpeg also reads playlists, which would have it open other files and addresses.
_READING = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,gif,asf,flv,ogg"}
EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
"""For frames that are written again, which the fast conversion would darken."""
_USUAL_RATE = Fraction(25)


class Frame(NamedTuple):
    """A picture as a player shows it, and as it is stored."""

    image: Image
    seconds: float
    """From the first frame."""
    stored: av.VideoFrame
    turns: int
    """The quarter turns to the left that made it upright."""


class Clip:
    """An open video. Its frames can be read once."""

    def __init__(self, container: InputContainer) -> None:
        moving = [
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        if not moving or not moving[0].codec_context:
            raise UserError("holds no pictures that can be decoded; convert it to MP4")
        self.container, self.video, self.sounds = container, moving[0], container.streams.audio
        if self.video.width * self.video.height > MOST_FRAME_PIXELS:
            raise UserError(f"has frames of over {MOST_FRAME_PIXELS:,} pixels; reduce them")
        self.rate = Fraction(self.video.guessed_rate or self.video.average_rate or _USUAL_RATE)
        self.time_base = Fraction(self.video.time_base or 1 / self.rate)

    @property
    def stated_seconds(self) -> float:
        """The length that the file claims, or 0."""
        if self.video.duration:
            return float(self.video.duration * self.time_base)
        return (self.container.duration or 0) / av.time_base

    def frames(self, on_sound: Callable[[Any], None] | None = None) -> Iterator[Frame]:
        """Yield every frame at the size of the first, and pass on the packets of sound between."""
        first, last, size_wh = 0, None, (0, 0)
        usual = max(round(1 / self.rate / self.time_base), 1)
        # One for all frames: setting it up takes longer than a conversion.
        converter = VideoReformatter()
        quality = EXACT if on_sound else Interpolation.BILINEAR
        for packet in self.container.demux(self.video, *(self.sounds if on_sound else ())):
            if on_sound and packet.stream.type == "audio":
                on_sound(packet)
                continue
            for stored in self.video.decode(packet):
                pts = stored.best_effort_timestamp
                if last is None:
                    pts = first = pts or 0
                    size_wh = stored.width, stored.height
                    turns = round(stored.rotation / 90)
                elif pts is None or pts <= last:
                    pts = last + (usual if pts is None else 1)
                stored.pts = last = pts
                rgb = converter.reformat(
                    stored, *size_wh, "rgb24", interpolation=quality
                ).to_ndarray()
                # A copy: the decoder may build its next frame on this one's memory.
                image = np.rot90(rgb, turns).astype(np.uint8, order="C")
                yield Frame(image, float((pts - first) * self.time_base), stored, turns)
        if last is None:
            raise UserError("holds no frames; use a whole copy")


@contextmanager
def open_clip(file: Path) -> Iterator[Clip]:
    """Open a video. The UserError that it raises leaves the file's name to the caller."""
    try:
        container = av.open(str(file.absolute()), options=_READING, metadata_errors="ignore")
    except av.FFmpegError as error:
        raise UserError(
            f"cannot be read as a video ({error.strerror}); use a whole, readable copy"
        ) from error
    with container:
        try:
            yield Clip(container)
        except av.FFmpegError as error:
            if isinstance(error, OSError):  # such as a full disk, which ends the whole job
                raise
            raise UserError(
                f"cannot be decoded and written again ({error.strerror}); "
                "use a whole copy, and write it as .mkv"
            ) from error
