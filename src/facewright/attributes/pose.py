"""Head pose, measured from five landmarks."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import FloatArray
from facewright.attributes.vocabulary import VOCABULARIES

ANGLES = ("yaw", "pitch", "roll")

# Eyes, nose tip and mouth corners, in distances between the eyes: x to the picture's right, y down,
# z away from the camera. x and y are the ArcFace template's, so that it is frontal by definition.
_HEAD = np.array(
    [[-0.5, 0, 0], [0.5, 0, 0], [0, 0.571, -0.5], [-0.414, 1.155, -0.05], [0.414, 1.155, -0.05]]
)
_TO_CAMERA = np.linalg.pinv(_HEAD - _HEAD.mean(axis=0))
_HALF_PROFILE_FROM, _PROFILE_FROM = 20, 55


def head_pose(landmarks: FloatArray) -> FloatArray:
    """Give (faces, 3) degrees of yaw, pitch and roll for (faces, 5, 2) landmarks.

    Positive is facing the picture's right, facing up, and leaning clockwise. Landmarks that
    are missing or lie on a line give NaN.
    """
    # A distant camera is linear: fit it by least squares, then take the nearest rotation.
    u, spread, vt = np.linalg.svd(_TO_CAMERA @ np.nan_to_num(landmarks), full_matrices=False)
    right, down = (u @ vt).transpose(2, 0, 1)
    away = np.cross(right, down)
    # The rotation is roll after pitch after yaw, so that turning the photo changes roll alone.
    yaw = np.arctan2(away[:, 0], away[:, 2])
    pitch = -np.arcsin(np.clip(away[:, 1], -1, 1))
    roll = np.arctan2(-right[:, 1], down[:, 1])
    angles: FloatArray = np.degrees(np.stack([yaw, pitch, roll], axis=1)).astype(np.float32)
    angles[(spread[:, 1] < 1e-3) | ~np.isfinite(landmarks).all(axis=(1, 2))] = np.nan
    return angles


def measure_angles(landmarks: Iterable[pa.Array]) -> dict[str, pa.Array]:
    """Give columns of whole degrees for blocks of faces, null for one without landmarks."""
    blocks: dict[str, list[pa.Array]] = {name: [pa.array([], pa.int16())] for name in ANGLES}
    for block in landmarks:
        angles = np.full((len(block), 3), np.nan, np.float32)
        points = pc.list_flatten(block).to_numpy().reshape(-1, 5, 2)
        angles[np.flatnonzero(block.is_valid())] = np.rint(head_pose(points))
        for name, degrees in zip(ANGLES, angles.T, strict=True):
            blocks[name].append(pa.array(degrees, from_pandas=True).cast(pa.int16()))
    return {name: pa.concat_arrays(blocks.pop(name)).cast(pa.string()) for name in ANGLES}


def name_poses(yaw: FloatArray) -> pa.Array:
    """Call each face frontal, half profile or profile."""
    kinds = np.digitize(np.abs(yaw), [_HALF_PROFILE_FROM, _PROFILE_FROM])
    return pa.array(VOCABULARIES["pose"]).take(pa.array(kinds, mask=np.isnan(yaw)))
