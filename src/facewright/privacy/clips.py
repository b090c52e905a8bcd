"""Flicker and continuity for a dataset of still photos, on short clips made by moving its faces.

The clips go through `anonymize`'s own tracking, painting and encoding. They have a camera's motion
and noise, but no head turns and no speech, so real video is less steady.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from facewright.anonymize.new_faces import NewFaces
from facewright.anonymize.outcome import Tools
from facewright.anonymize.painters import PAINTERS
from facewright.anonymize.scanners import load_scanner
from facewright.anonymize.video import anonymize_video
from facewright.arrays import CROP_SIZE, Crops, Image
from facewright.deid.generator import Generator
from facewright.ingest.embeddings import shared_recogniser
from facewright.ingest.extract import shared_detector
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.privacy.shares import Figures
from facewright.privacy.steadiness import Step, steadiness, steps
from facewright.privacy.versions import ORIGINAL, RELEASED

_FRAMES, _SIDE, _RATE = 10, 160, 25
_NOISE = 2.0
_SECRET = b"These faces are thrown away, so a fixed secret can make the audit repeatable."


def moving(crop: Image) -> Iterator[Image]:
    """Yield frames in which a face drifts, tilts and comes nearer, under a sensor's noise."""
    random, middle = np.random.default_rng(0), CROP_SIZE / 2
    for phase in np.linspace(-1, 1, _FRAMES):
        matrix = cv2.getRotationMatrix2D((middle, middle), 4 * phase, 1 + 0.04 * phase)
        matrix[:, 2] += (_SIDE - CROP_SIZE) / 2 + np.array([7 * phase, 3 * np.sin(2 * phase)])
        frame = cv2.warpAffine(crop, matrix, (_SIDE, _SIDE), borderMode=cv2.BORDER_REPLICATE)
        yield np.rint(frame + random.normal(0, _NOISE, frame.shape)).clip(0, 255).astype(np.uint8)


def write_clip(frames: Iterator[Image], file: Path) -> None:
    """Store frames without loss, in a Matroska file."""
    with av.open(str(file), "w") as out:
        stream = out.add_stream("ffv1", _RATE, width=_SIDE, height=_SIDE, pix_fmt="bgr0")
        for frame in frames:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        out.mux(stream.encode(None))


def _follow(generator: Path, pack: Pack, crop: Image) -> dict[str, list[Step]]:
    recogniser = shared_recogniser(pack.recogniser, pack.recogniser_fingerprint)
    painters = [(RELEASED, NewFaces(Generator(generator), secret=_SECRET)), *PAINTERS.items()]
    scanner = load_scanner(pack)
    with tempfile.TemporaryDirectory() as scratch:
        files = {ORIGINAL: (source := Path(scratch, "source.mkv"))}
        write_clip(moving(crop), source)
        for version, painter in painters:
            if painter:
                files[version] = Path(scratch, f"{version}.mkv")
                tools = Tools(scanner, painter, judge=None, references=None, allow_no_face=True)
                anonymize_video(source, files[version], tools, threads=1)
        detector = shared_detector(pack)
        return {name: list(steps(source, x, detector, recogniser)) for name, x in files.items()}


def measure_motion(
    crops: Crops, generator: Path, pack: Pack, threshold: float, workers: int | None
) -> dict[str, Figures]:
    """Give each version's steadiness on a clip of each crop. A match is above `threshold`."""
    clips = list(map_chunks(partial(_follow, generator.absolute(), pack), list(crops), workers))
    return {name: steadiness([clip[name] for clip in clips], threshold) for name in clips[0]}
