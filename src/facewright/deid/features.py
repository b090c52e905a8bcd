"""What is where in an aligned crop: the eyes, nose and mouth to hide, and other people's faces."""

import numpy as np
import pyarrow.compute as pc

from facewright.arrays import CROP_SIZE, BoolArray, Crops, FloatArray, Image
from facewright.data.faceset import FaceSet
from facewright.ingest.extract import shared_detector
from facewright.models.align import crop_transform
from facewright.models.boxes import Face
from facewright.models.packs import Pack

_MARGIN = 28
"""An aligned crop is tighter than the photos that detectors are made for."""
_HIDDEN = 0.95
_LEAST_BYSTANDER = 32  # pixels
_BYSTANDER_GROWTH = 0.1  # of the box's size, on each side


def framed(crops: Crops) -> Crops:
    """Give crops a black margin."""
    return np.pad(crops, ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)))


def _is_central(face: Face, image: Image) -> bool:
    middle = np.array(image.shape[1::-1]) // 2
    return bool(np.all((face.box_xyxy[:2] < middle) & (middle < face.box_xyxy[2:])))


def central_landmarks(pack: Pack, image: Image) -> FloatArray:
    """Give the (5, 2) landmarks of the face in the middle of an image, or NaN."""
    face = shared_detector(pack).main_face(image, "central")
    if face and _is_central(face, image):
        return face.landmarks
    return np.full((5, 2), np.nan, np.float32)


def stored_landmarks(faces: FaceSet) -> FloatArray:
    """Give (faces, 5, 2) landmarks in the photos' pixels. Crops that came aligned have NaN."""
    landmarks = np.full((len(faces), 5, 2), np.nan, np.float32)
    if "landmarks" in faces.manifest.column_names:
        stored = faces.column("landmarks")
        values = pc.list_flatten(stored).to_numpy()
        landmarks[np.asarray(stored.is_valid())] = values.reshape(-1, 5, 2)
    return landmarks


def in_crop(landmarks: FloatArray) -> FloatArray:
    """Give a photo's (5, 2) landmarks in the crop that they align."""
    to_crop = crop_transform(landmarks)
    return np.asarray(landmarks @ to_crop[:, :2].T + to_crop[:, 2], np.float32)


def features(crops: Crops, landmarks: FloatArray, pack: Pack) -> FloatArray:
    """Place `stored_landmarks` in their crops, and detect those that are missing if possible."""
    points = [
        central_landmarks(pack, image) - _MARGIN if np.isnan(known).any() else in_crop(known)
        for image, known in zip(framed(crops), landmarks, strict=True)
    ]
    return np.array(points, np.float32)


def bystanders(crops: Crops, pack: Pack) -> BoolArray:
    """Mark the (faces, 112, 112) pixels of any face beside the one that a crop is aligned to."""
    marked = np.zeros(crops.shape[:3], bool)
    for pixels, image in zip(marked, framed(crops), strict=True):
        for face in shared_detector(pack).all_faces(image, _LEAST_BYSTANDER):
            if not _is_central(face, image):
                box = face.box_xyxy + _BYSTANDER_GROWTH * face.size * np.array([-1, -1, 1, 1])
                left, top, right, bottom = np.rint(box - _MARGIN).clip(0).astype(int)
                pixels[top:bottom, left:right] = True
    return marked


def hides(masks: FloatArray, points: FloatArray) -> BoolArray:
    """Say which of (faces, 112, 112) masks are whole at all of their (faces, 5, 2) points."""
    x, y = np.rint(np.nan_to_num(points)).astype(int).clip(0, CROP_SIZE - 1).T
    return np.asarray((masks[np.arange(len(masks)), y, x] >= _HIDDEN).all(axis=0))
