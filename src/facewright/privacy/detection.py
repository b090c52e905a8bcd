"""Whether two detectors of different kinds still find a face, and where its features went."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import dlib
import numpy as np

from facewright.arrays import Crops, FloatArray, Image, IntArray
from facewright.ingest.extract import shared_detector
from facewright.models.packs import Pack
from facewright.privacy.inspection import Paired
from facewright.privacy.shares import Figures, estimates
from facewright.privacy.versions import ORIGINAL

_MARGIN = 28
"""An aligned crop is tighter than the photos that detectors are made for."""

SIGHTING = np.dtype([("landmarks", np.float32, (5, 2)), ("hog", np.bool_)])
"""The pack's landmarks, NaN where it finds no face, and whether dlib's HOG detector finds one."""


@cache
def _hog() -> Any:
    return dlib.get_frontal_face_detector()


def _sight(pack: Pack, image: Image) -> tuple[FloatArray, bool]:
    """Give the SIGHTING of the face, of 80 px or more, in the middle of an image."""
    face = shared_detector(pack).main_face(image, "central")
    middle = np.array(image.shape[1::-1]) // 2
    by_hog = any(box.contains(*middle.tolist()) for box in _hog()(image))
    if face and np.all((face.box_xyxy[:2] < middle) & (middle < face.box_xyxy[2:])):
        return face.landmarks, by_hog
    return np.full((5, 2), np.nan, np.float32), by_hog


def framed(crops: Crops) -> Crops:
    """Give crops a black margin."""
    return np.pad(crops, ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)))


def sight_crops(pack: Pack, crops: Crops) -> np.ndarray:
    """Give each crop's SIGHTING, in the pixels of the crop once it is `framed`."""
    return np.array([_sight(pack, image) for image in framed(crops)], SIGHTING)


def detection_figures(
    sightings: Mapping[str, np.ndarray], identities: IntArray
) -> dict[str, Figures]:
    """Give each version's detection rates, and its landmarks' shift in eye distances."""
    before, figures = sightings[ORIGINAL]["landmarks"], {}
    between_eyes = np.linalg.norm(before[:, 0] - before[:, 1], axis=1)
    for version, seen in sightings.items():
        found = ~np.isnan(seen["landmarks"][:, 0, 0])
        shift = np.linalg.norm(seen["landmarks"] - before, axis=2).mean(axis=1) / between_eyes
        figures[version] = estimates(identities, pack_detection=found, hog_detection=seen["hog"])
        if version != ORIGINAL:
            figures[version] |= estimates(identities, rates=False, landmark_shift=shift)
    return figures


def measure_detection(faces: Paired, pack: Pack, workers: int | None) -> dict[str, Figures]:
    """Try both detectors on every version of some faces."""
    sightings = faces.look(partial(sight_crops, pack), "Detecting", workers)
    return detection_figures(sightings, faces.identities)
