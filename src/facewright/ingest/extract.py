"""From one photo's file to its aligned crop, or to the reason why there is none."""

import hashlib
import os
from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

import cv2
import pyarrow as pa

from facewright.data.crops import encode_crop
from facewright.data.images import BadImageError, decode_image
from facewright.data.listing import is_photo
from facewright.models.align import align, crop_scale
from facewright.models.boxes import Face
from facewright.models.detect import Choice, Detector, load_detector
from facewright.models.packs import Pack

PHOTOS_PER_CHUNK = 64
_PREVIEW_SIDE = 360
_COLUMNS = pa.schema(
    {
        "box": pa.list_(pa.float32()),
        "landmarks": pa.list_(pa.float32()),
        "score": pa.float32(),
        "reason": pa.string(),
    }
)


@lru_cache(maxsize=1)
def _detector(pack: Pack) -> Detector:
    cv2.setNumThreads(1)  # each core has its own process
    return load_detector(pack)


class Extracted(NamedTuple):
    """What one file gave: a face and its encoded crop, or a reason."""

    reason: str | None
    sha256: str = ""
    face: Face | None = None
    crop: bytes | None = None


def extract(file: Path, pack: Pack, choose: Choice) -> Extracted:
    """Read a photo, and cut out its main face."""
    if not is_photo(file.name):
        return Extracted("not_an_image")
    if not os.path.isfile(file):  # reading a pipe or a device might never end
        return Extracted("unreadable")
    try:
        data = file.read_bytes()
    except OSError:
        return Extracted("unreadable")
    sha256 = hashlib.sha256(data).hexdigest()
    try:
        found = _main_crop(data, _detector(pack), choose)
    except BadImageError as error:
        return Extracted(error.reason, sha256)
    return Extracted(None, sha256, *found) if found else Extracted("no_face", sha256)


def _main_crop(data: bytes, detector: Detector, choose: Choice) -> tuple[Face, bytes] | None:
    # A small preview shows the largest face, but may hide a small one in the centre.
    enough = _PREVIEW_SIDE if choose == "largest" else None
    while True:
        image, reduction = decode_image(data, enough)
        face = detector.main_face(image, choose)
        zoom = crop_scale(face.landmarks) if face else reduction
        if reduction == 1 or zoom <= 1:
            break
        enough = ceil(min(image.shape[:2]) * zoom)
    if face is None:
        return None
    return face.scaled(reduction), encode_crop(align(image, face.landmarks))


def results_table(results: Sequence[Extracted]) -> pa.Table:
    """Tabulate `box` (x, y, x, y), `landmarks` (five x, y), `score` and `reason`."""
    faces = [result.face for result in results]
    columns = [
        [face.box_xyxy.tolist() if face else None for face in faces],
        [face.landmarks.ravel().tolist() if face else None for face in faces],
        [face.score if face else None for face in faces],
        [result.reason for result in results],
    ]
    return pa.table(columns, schema=_COLUMNS)
