"""FRUITS: the time from one decoded photo to a match score, on one core."""

import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import cv2
import numpy as np

from facewright.arrays import CROP_SIZE, Crops, Image
from facewright.device import on_device
from facewright.errors import UserError
from facewright.evaluation.config import TRACKS_MS, EvaluateConfig
from facewright.models.align import TEMPLATE, align
from facewright.models.detect import load_detector
from facewright.models.embed import Recogniser
from facewright.models.packs import Pack
from facewright.progress import progress

_STEPS = ("detection", "alignment", "embedding", "matching")
_WARM_UP = 3
_FRAME_WH = (640, 480)
_ZOOM = 2
_CORNER = (np.array(_FRAME_WH) - _ZOOM * CROP_SIZE) / 2


@dataclass(frozen=True)
class Latency:
    """Milliseconds per image, unless a name says per pair."""

    track: int | None
    """The tightest FRUITS budget that the median fits, if any."""
    median_ms: float
    p95_ms: float
    steps_ms: dict[str, float]
    """The median of each step."""
    steps_p95_ms: dict[str, float]
    pair_median_ms: float
    """Two photos from detection to embedding, and one match."""
    pair_p95_ms: float
    images: int
    missed_faces: int
    cpu: str
    pinned: bool

    def to_json(self) -> dict[str, Any]:
        """Give the result as plain lists and dicts."""
        return asdict(self)

    def metrics(self) -> dict[str, float]:
        """Give the figures under flat names. `track` is absent where none is earned."""
        named = {"step_ms": self.steps_ms, "step_p95_ms": self.steps_p95_ms}
        steps = {f"{name}/{step}": ms for name, of in named.items() for step, ms in of.items()}
        return {name: x for name, x in vars(self).items() if type(x) in (int, float)} | steps


def _cpu_name() -> str:
    listing = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    named = re.search(r"^model name\s*: (.+)$", listing, re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()


@contextmanager
def _one_core() -> Iterator[bool]:
    """Hold OpenCV to one thread, and this thread to one core. Yield whether the OS pinned it."""
    with ExitStack() as restore:
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        pinned = False
        if sys.platform == "linux":
            allowed = os.sched_getaffinity(0)
            try:
                os.sched_setaffinity(0, {max(allowed)})
            except PermissionError:  # some sandboxes forbid it
                pass
            else:
                restore.callback(os.sched_setaffinity, 0, allowed)
                pinned = True
        yield pinned


def _frame(crop: Image) -> Image:
    """Put a crop in a photo of fixed size, on which the cost of detection depends."""
    placement = np.column_stack([_ZOOM * np.eye(2), _CORNER])
    return np.asarray(cv2.warpAffine(crop, placement, _FRAME_WH, borderValue=(128, 128, 128)))


def measure_latency(pack: Pack, recogniser: Path, crops: Crops, config: EvaluateConfig) -> Latency:
    """Time the pack's detector and `recogniser`, an image at a time, cycling through `crops`."""
    if not len(crops):
        raise UserError("Latency: there is no face to time. Hold out more people, or add photos.")
    with on_device("cpu"):
        detector, model = load_detector(pack, threads=1), Recogniser(recogniser, threads=1)
    enrolled = model.embed(crops[:1])[0]
    placed = (_ZOOM * TEMPLATE + _CORNER).astype(np.float32)
    rounds = _WARM_UP + config.latency_images
    clocks, missed = [], []
    with progress("Timing", rounds, "images") as advance, _one_core() as pinned:
        for index in range(rounds):
            image = _frame(crops[index % len(crops)])
            started = perf_counter()
            face = detector.main_face(image)
            detected = perf_counter()
            # A miss still pays for every step, or a worse detector would look faster.
            crop = align(image, face.landmarks if face else placed)
            aligned = perf_counter()
            embedding = model.embed(crop[None])[0]
            embedded = perf_counter()
            np.dot(embedding, enrolled)
            clocks.append([started, detected, aligned, embedded, perf_counter()])
            missed.append(face is None)
            advance(1)
    steps_ms = 1000 * np.diff(clocks[_WARM_UP:])
    median, p95 = np.percentile(steps_ms.sum(axis=1), [50, 95]).tolist()
    pairs_ms = steps_ms.sum(axis=1) + np.roll(steps_ms[:, :-1].sum(axis=1), 1)
    return Latency(
        track=next((track for track in TRACKS_MS if median <= track), None),
        median_ms=median,
        p95_ms=p95,
        steps_ms=dict(zip(_STEPS, np.median(steps_ms, axis=0).tolist(), strict=True)),
        steps_p95_ms=dict(zip(_STEPS, np.percentile(steps_ms, 95, axis=0).tolist(), strict=True)),
        pair_median_ms=float(np.median(pairs_ms)),
        pair_p95_ms=float(np.percentile(pairs_ms, 95)),
        images=config.latency_images,
        missed_faces=sum(missed[_WARM_UP:]),
        cpu=_cpu_name(),
        pinned=pinned,
    )
