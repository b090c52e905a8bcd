"""Head pose, measured from five landmarks."""

import numpy as np

from facewright.arrays import FloatArray

# Eyes, nose tip and mouth corners, in distances between the eyes: x to the picture's right, y down,
# z away from the camera. x and y are the ArcFace template's, so that it is frontal by definition.
_HEAD = np.array(
    [[-0.5, 0, 0], [0.5, 0, 0], [0, 0.571, -0.5], [-0.414, 1.155, -0.05], [0.414, 1.155, -0.05]]
)
_TO_CAMERA = np.linalg.pinv(_HEAD - _HEAD.mean(axis=0))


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
