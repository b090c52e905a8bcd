"""Reads pose and expression from a crop. These four numbers are all that is kept of a face."""

import numpy as np

from facewright.arrays import CROP_SIZE, Crops, FloatArray

POSE_DIMS = 4
"""Turn, nod, and two of the mouth, each in standard deviations of the training faces."""

_INNER = (slice(None), slice(29, 111), slice(7, 105))
_CELL, _DIRECTIONS = 4, 8
_FLAT = 8.0
"""The gradient, in grey levels, below which a cell counts as flat."""


def edge_histograms(crops: Crops) -> FloatArray:
    """Describe crops by the directions of their edges, which lighting changes little.

    The last column is 1, for an intercept.
    """
    fine = crops[_INNER].astype(np.float32) @ np.full(3, 1 / 3, np.float32)
    grey = (fine[:, ::2, ::2] + fine[:, 1::2, ::2] + fine[:, ::2, 1::2] + fine[:, 1::2, 1::2]) / 4
    rising, falling = grey[:, :-1, 1:] - grey[:, 1:, :-1], grey[:, 1:, 1:] - grey[:, :-1, :-1]
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False, dtype=np.float32)
    along = np.stack([rising, falling], axis=3) @ np.stack([np.cos(angles), np.sin(angles)])
    energy = np.maximum(along, 0) ** 2
    rows = energy.reshape(len(crops), -1, _CELL, *energy.shape[2:]).mean(2)
    cells = rows.reshape(*rows.shape[:2], -1, _CELL, _DIRECTIONS).mean(3)
    shares = np.sqrt(cells / (cells.sum(3, keepdims=True) + _FLAT**2)).reshape(len(crops), -1)
    return np.pad(shares, [(0, 0), (0, 1)], constant_values=1)


def blind_reader() -> FloatArray:
    """Give the weights that read the same pose in every crop."""
    features = edge_histograms(np.zeros((1, CROP_SIZE, CROP_SIZE, 3), np.uint8)).shape[1]
    return np.zeros((features, POSE_DIMS), np.float32)


def read_pose(crops: Crops, reader: FloatArray) -> FloatArray:
    """Give (faces, 4) poses by the (features, 4) weights `reader`."""
    # Unlike a matrix product, this gives a face the same bits in any batch.
    return np.asarray(np.einsum("nf,fp->np", edge_histograms(crops), reader), np.float32)
