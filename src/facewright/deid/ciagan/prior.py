"""A sketch of the new face, linear in its identity, which the generator then only corrects."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from facewright.arrays import CROP_SIZE, FloatArray, Image, IntArray
from facewright.deid.ciagan.drawing import (
    DRAWN,
    Scene,
    depth_in_face,
    draw_landmarks,
    fixed_point,
    mask_of,
)
from facewright.deid.ciagan.lighting import relight
from facewright.deid.ciagan.warping import move_outline, warp
from facewright.deid.mask import MID_GREY
from facewright.models.landmarks68 import INNER_LIPS

PRIOR_FILE = "prior.npz"
LOWER_LIP = [55, 56, 57, 58, 59, 65, 66, 67]

_UPPER_LIP = [49, 50, 51, 52, 53, 61, 62, 63]


def _gap(shape: FloatArray) -> float:
    return max(float((shape[65:68, 1] - shape[61:64, 1]).mean()), 0)


def texture_terms(pose: FloatArray, shape: FloatArray, code: FloatArray) -> FloatArray:
    """Give what a texture is linear in. Teeth show as soon as the lips part."""
    parted = np.tanh(_gap(shape) / 2)
    return np.concatenate([[1, parted], pose, code], dtype=np.float32)


def _smooth_lips(face: FloatArray, shape: FloatArray) -> FloatArray:
    """Blur the line between closed lips, where teeth are squeezed into specks."""
    line = np.zeros((CROP_SIZE, CROP_SIZE), np.float32)
    cv2.polylines(line, [fixed_point(shape[INNER_LIPS])], True, 1, 3, cv2.LINE_8, 4)
    weights = cv2.blur(line, (3, 3)) * np.float32(np.clip(2 - _gap(shape) / 2, 0, 1))
    blurred = cv2.GaussianBlur(face, (0, 0), sigmaX=1.5, sigmaY=0.6)
    return np.asarray(face + weights[..., None] * (blurred - face))


class Prior(NamedTuple):
    """Landmarks and textures as sums of a pose's part and an identity code's part."""

    mean: FloatArray
    """(68, 2) the average face."""
    reader: FloatArray
    """(2 x drawn points, poses) finds the pose in landmarks, as blind to the person as it can."""
    shapes: FloatArray
    """(poses + code dims, 136) what each adds to the average face."""
    flat: FloatArray
    """(68, 2) the landmarks of the textures: frontal, with parted lips."""
    triangles: IntArray
    textures: FloatArray
    """(terms, 112 x 112 x 3), in logarithms."""

    def save(self, folder: Path) -> None:
        np.savez(folder / PRIOR_FILE, **self._asdict())

    def pose(self, shape: FloatArray) -> FloatArray:
        """Reduce landmarks to the ways in which one person's vary: turn, nod, smile, speech."""
        return np.asarray((shape - self.mean)[DRAWN].ravel() @ self.reader)

    def scene(self, crop: Image, shape: FloatArray, code: FloatArray) -> Scene:
        """Give the generator's input, with the jaw and the features of the identity `code`."""
        pose = self.pose(shape)
        new = self.mean + (np.concatenate([pose, code]) @ self.shapes).reshape(-1, 2)
        # The lips part exactly as far as they did, so that speech can still be followed.
        parting = _gap(shape) - (new[65:68, 1] - new[61:64, 1]).mean()
        new[LOWER_LIP, 1] += 0.7 * parting
        new[_UPPER_LIP, 1] -= 0.3 * parting
        photo, moved = move_outline(crop.astype(np.float32), shape, new)
        texture = (texture_terms(pose, new, code) @ self.textures).reshape(CROP_SIZE, CROP_SIZE, 3)
        depth = depth_in_face(new)
        mask = mask_of(depth)
        rim = (1 - mask) * depth.clip(max=3)
        face = relight(_smooth_lips(warp(texture, self.flat, new, self.triangles), new), photo, rim)
        canvas = (photo + mask[..., None] * (face - photo)) / np.float32(MID_GREY) - 1
        return Scene(draw_landmarks(new), canvas, mask, np.maximum(mask, moved))
