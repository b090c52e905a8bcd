"""Whether two detectors of different kinds still find a face, and where its features went."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import dlib
import numpy as np

from facewright.arrays import Crops, FloatArray, Image, IntArray
from facewright.deid.features import central_landmarks, framed
from facewright.models.packs import Pack
from facewright.privacy.inspection import Paired
from facewright.privacy.shares import Figures, estimates
from facewright.privacy.versions import ORIGINAL

SIGHTING = np.dtype([("landmarks", np.float32, (5, 2)), ("hog", np.bool_)])
"""The pack's landmarks, NaN where it finds no face, and whether dlib's HOG detector finds one."""


@cache
def _hog() -> Any:
    return dlib.get_frontal_face_detector()


def _sight(pack: Pack, image: Image) -> tuple[FloatArray, bool]:
    """Give the SIGHTING of the face, of 80 px or more, in the middle of an image."""
    middle = np.array(image.shape[1::-1]) // 2
    by_hog = any(box.contains(*middle.tolist()) for box in _hog()(image))
    return central_landmarks(pack, image), by_hog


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
