"""Writes a video from bare frames, with another's sound, timestamps and rotation, and no more."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import numpy as np
import PIL.Image
from av.container import OutputContainer
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from facewright.anonymize.clip import EXACT, Clip, Frame
from facewright.arrays import Image
from facewright.errors import UserError


class _Format(NamedTuple):
    muxer: str
    pictures: str
    sound: str | None
    """What sound is converted to, if the file cannot hold it as it is."""
    can_turn: bool


VIDEO_FORMATS = {
    **dict.fromkeys((".mp4", ".m4v"), _Format("mp4", "libx264", "aac", True)),
    **dict.fromkeys((".mpg", ".mpeg"), _Format("mpeg", "libx264", "mp2", False)),
    ".mov": _Format("mov", "libx264", "aac", True),
    ".mkv": _Format("matroska", "libx264", "aac", True),
    ".webm": _Format("webm", "libvpx-vp9", "libopus", True),
    ".avi": _Format("avi", "libx264", "mp2", False),
    ".gif": _Format("gif", "gif", None, False),
}
_OPTIONS = {
    # Without reordered frames, no muxer has to shift the timestamps.
    "libx264": {"crf": "18", "preset": "veryfast", "bf": "0"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6"},
}
_SAMPLE_RATE = 48_000


class _Pictures:
    """The output's video stream."""

    def __init__(self, out: OutputContainer, kind: _Format, clip: Clip, first: Frame) -> None:
        stored, self._kind, self._source_base = first.stored, kind, clip.time_base
        self._converter = VideoReformatter()
        self._turns = first.turns if kind.can_turn else 0
        # An AVI has a slot for every tick of its clock.
        self._base = 1 / clip.rate if kind.muxer == "avi" else clip.time_base
        self._last: int | None = None
        stream = out.add_stream(kind.pictures, clip.rate, _OPTIONS.get(kind.pictures))
        self.stream = cast("Any", stream)
        codec = self.stream.codec_context
        codec.height, codec.width = np.rot90(first.image, -self._turns).shape[:2]
        codec.time_base = self.stream.time_base = self._base
        codec.thread_type = "AUTO"
        if aspect := clip.video.sample_aspect_ratio:
            codec.sample_aspect_ratio = 1 / aspect if (first.turns - self._turns) % 2 else aspect
        if kind.can_turn and (matrix := stored.side_data.get(Type.DISPLAYMATRIX)):
            self.stream.set_display_matrix(np.frombuffer(bytes(matrix), np.int32).tolist())
        odd = codec.width % 2 or codec.height % 2
        codec.pix_fmt = "pal8" if kind.muxer == "gif" else "yuv444p" if odd else "yuv420p"
        # Colours go back through the matrix that they came by.
        from_rgb = stored.format.is_rgb or stored.format.has_palette
        codec.colorspace = Colorspace.ITU601 if from_rgb else stored.colorspace
        codec.color_range = ColorRange.MPEG if from_rgb else stored.color_range
        codec.color_primaries, codec.color_trc = stored.color_primaries, stored.color_trc

    def encode(self, frame: Frame) -> Any:
        image, codec = np.rot90(frame.image, -self._turns), self.stream.codec_context
        if self._kind.muxer == "gif":
            picture = _with_palette(image)
        else:
            rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), "rgb24")
            rgb.colorspace = codec.colorspace
            picture = self._converter.reformat(
                rgb,
                format=codec.pix_fmt,
                dst_color_range=codec.color_range,
                interpolation=EXACT,
            )
        ticks = self._source_base / self._base
        picture.pts, picture.time_base = round((frame.stored.pts or 0) * ticks), self._base
        picture.duration = round(frame.stored.duration * ticks)
        if picture.pts == self._last:
            raise UserError("has a variable frame rate, which AVI cannot hold; write it as .mkv")
        self._last = picture.pts
        return self.stream.encode(picture)


def _with_palette(image: Image) -> av.VideoFrame:
    indexed = PIL.Image.fromarray(image).quantize(method=PIL.Image.Quantize.MAXCOVERAGE)
    colours = np.array(indexed.getpalette(), np.uint8).reshape(-1, 3)
    argb = np.full((256, 4), 255, np.uint8)
    argb[: len(colours), 1:] = colours
    return av.VideoFrame.from_ndarray((np.asarray(indexed), argb), "pal8")  # type: ignore[arg-type]


def _sound_writer(out: OutputContainer, kind: _Format, sound: Any) -> Callable[[Any], None]:
    """Add a stream of sound, and give the function that takes the source's packets for it."""
    if not kind.sound:
        raise UserError("has sound, which a GIF cannot hold; write it as .mp4")
    if not sound.codec_context:
        raise UserError("has sound of a kind that is not known; convert it to AAC")
    codec = sound.codec_context.codec.canonical_name
    # Vorbis has room for tags and cover art in the header that a copy would take along.
    if codec in out.supported_codecs and codec != "vorbis":
        copy = out.add_stream_from_template(sound, opaque=True)

        def pass_on(packet: Any) -> None:
            if packet.size:
                packet.stream = copy
                out.mux(packet)

        return pass_on
    converted: Any = out.add_stream(kind.sound, _SAMPLE_RATE)
    converted.layout = "mono" if sound.channels == 1 else "stereo"

    def convert(packet: Any) -> None:
        # The demuxer ends each stream with an empty packet.
        for samples in [*packet.decode(), *([] if packet.size else [None])]:
            out.mux(converted.encode(samples))

    return convert


def record(clip: Clip, file: Path, change: Callable[[int, Frame], None]) -> None:
    """Write `clip` again, each frame's image as `change` leaves it."""
    kind = VIDEO_FORMATS[file.suffix.lower()]
    options = {"fflags": "+bitexact"}  # no random ids, dates or version strings
    with av.open(str(file.absolute()), "w", kind.muxer, container_options=options) as out:
        # The streams cannot be set up before a frame is seen, and sound may come first.
        waiting: list[Any] = []
        frames = clip.frames(waiting.append)
        first = next(frames)
        pictures = _Pictures(out, kind, clip, first)
        writers = {sound.index: _sound_writer(out, kind, sound) for sound in clip.sounds}

        def write_sound() -> None:
            for packet in waiting:
                writers[packet.stream.index](packet)
            waiting.clear()

        for index, frame in enumerate(chain([first], frames)):
            change(index, frame)
            out.mux(pictures.encode(frame))
            write_sound()
        out.mux(pictures.stream.encode(None))
        write_sound()
