"""From one photo's bytes to its aligned crop, or to the reason why there is none."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa

from facewright.arrays import CROP_SIZE, FloatArray, Image
from facewright.data.crops import encode_crop
from facewright.data.images import BadImageError, decode_image
from facewright.models.align import align, crop_scale
from facewright.models.boxes import Face, overlaps
from facewright.models.detect import Choice, Detector, load_detector
from facewright.models.packs import Pack

PHOTOS_PER_CHUNK = 64
_RESULTS = pa.schema(
    {
        "box": pa.list_(pa.float32()),
        "landmarks": pa.list_(pa.float32()),
        "score": pa.float32(),
        "alignment": pa.string(),
        "reason": pa.string(),
        "crop": pa.large_binary(),
    }
)
_PREVIEW_SIDE = 360
_BOX_MARGIN = 0.4
_LEAST_OVERLAP = 0.5
_MOST_ZOOM = CROP_SIZE / 4


@lru_cache(maxsize=1)
def shared_detector(pack: Pack) -> Detector:
    """Load a detector once per process."""
    cv2.setNumThreads(1)  # each core has its own process
    return load_detector(pack)


class Extracted(NamedTuple):
    """What one photo gave: an encoded crop and where it came from, or a reason."""

    box: list[float] | None = None
    """Left, top, right, bottom."""
    landmarks: list[float] | None = None
    """Five x, y pairs."""
    score: float | None = None
    alignment: str | None = None
    """`detected` or `supplied` landmarks placed the crop, or it came `prealigned`."""
    reason: str | None = None
    crop: bytes | None = None


def extract(
    data: bytes | None,
    pack: Pack,
    choose: Choice,
    box: list[float] | None = None,
    landmarks: list[float] | None = None,
) -> Extracted:
    """Cut out the face at these landmarks, or else the one in this box, or else the main one."""
    if data is None:
        return Extracted(reason="unreadable")
    try:
        if landmarks:
            return _at_landmarks(decode_image(data).image, box, landmarks)
        detector = shared_detector(pack)
        found = _boxed_crop(data, detector, box) if box else _main_crop(data, detector, choose)
    except BadImageError as error:
        return Extracted(reason=error.reason)
    if found is None:
        return Extracted(reason="no_face")
    face, crop = found
    places = face.box_xyxy.tolist(), face.landmarks.ravel().tolist()
    return Extracted(*places, face.score, "detected", crop=encode_crop(crop))


def _at_landmarks(image: Image, box: list[float] | None, landmarks: list[float]) -> Extracted:
    points = np.array(landmarks, np.float32).reshape(-1, 2)
    if not _could_be_a_face(points, image):
        return Extracted(reason="bad_landmarks")
    return Extracted(box, landmarks, None, "supplied", crop=encode_crop(align(image, points)))


def _could_be_a_face(points: FloatArray, image: Image) -> bool:
    """Refuse placeholders, shares of the photo's size, and the landmarks of a larger photo."""
    size_wh = np.array(image.shape[1::-1])
    off_centre = points / size_wh - 0.5
    if len(points) != 5 or not (np.abs(off_centre) < 1).all() or not np.ptp(points, axis=0).all():
        return False
    inside = (np.abs(off_centre.mean(axis=0)) < 0.5).all()
    return bool(inside and CROP_SIZE / (4 * size_wh.max()) < crop_scale(points) < _MOST_ZOOM)


def _boxed_crop(data: bytes, detector: Detector, box: list[float]) -> tuple[Face, Image] | None:
    image = decode_image(data).image
    size_wh = np.array(image.shape[1::-1])
    corners = np.array(box, np.float32).reshape(2, 2).clip(0, size_wh)
    sides = corners[1] - corners[0]
    if not (sides >= 1).all():
        return None
    # The view is centred on the box even at the photo's edge, so the boxed face is the central one.
    left, top = np.rint(corners[0] - _BOX_MARGIN * sides).tolist()
    view_wh = np.rint((1 + 2 * _BOX_MARGIN) * sides).astype(int).tolist()
    view = cv2.warpAffine(image, np.array([[1, 0, -left], [0, 1, -top]], np.float64), view_wh)
    face = detector.main_face(np.asarray(view, np.uint8), "central")
    if face is None:
        return None
    face = face.shifted(left, top)
    if overlaps(face.box_xyxy, corners.reshape(1, 4), of_smaller=True)[0] < _LEAST_OVERLAP:
        return None
    return face, align(image, face.landmarks)


def _main_crop(data: bytes, detector: Detector, choose: Choice) -> tuple[Face, Image] | None:
    # A small preview shows the largest face, but may hide a small one in the centre.
    enough = _PREVIEW_SIDE if choose == "largest" else None
    while True:
        image, reduction = decode_image(data, enough)
        face = detector.main_face(image, choose)
        zoom = crop_scale(face.landmarks) if face else reduction
        if reduction == 1 or zoom <= 1:
            break
        enough = ceil(min(image.shape[:2]) * zoom)
    return (face.scaled(reduction), align(image, face.landmarks)) if face else None


def results_table(results: Sequence[Extracted]) -> pa.Table:
    """Tabulate one or more results."""
    return pa.table(list(zip(*results, strict=True)), schema=_RESULTS)
