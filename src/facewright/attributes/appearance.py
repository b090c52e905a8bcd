"""Describes the part of a crop where something is worn, which a recogniser learns to ignore."""

import numpy as np

from facewright.arrays import CROP_SIZE, Crops, FloatArray

_CELL, _DIRECTIONS = 8, 8
_ROWS, _COLUMNS = 6, CROP_SIZE // _CELL
_TOP = {"hat": 0, "glasses": 32, "mask": 64}
"""Where each attribute's band of six rows of cells starts, in pixels."""
_CELL_OF = np.add.outer(np.arange(_ROWS * _CELL) // _CELL * _COLUMNS, np.arange(CROP_SIZE) // _CELL)
_FLAT = 2.0 * _CELL**2
"""A cell's total gradient from noise alone, which must not be scaled up into an edge."""


def _edges(band: FloatArray) -> FloatArray:
    """Give (faces, rows, columns, directions): how much of each cell's gradient runs each way."""
    down, across = np.gradient(band @ np.array([0.299, 0.587, 0.114], np.float32), axis=(1, 2))
    direction = np.rint(np.arctan2(down, across) * (_DIRECTIONS / np.pi)).astype(np.int64)
    cell = np.arange(len(band))[:, None, None] * _ROWS * _COLUMNS + _CELL_OF
    edges = np.bincount(
        (cell * _DIRECTIONS + direction % _DIRECTIONS).ravel(),
        np.sqrt(down**2 + across**2).ravel(),
        len(band) * _ROWS * _COLUMNS * _DIRECTIONS,
    ).reshape(-1, _ROWS, _COLUMNS, _DIRECTIONS)
    shares: FloatArray = edges / (edges.sum(axis=3, keepdims=True) + _FLAT)
    return np.sqrt(shares)


def appearance(attribute: str, crops: Crops) -> FloatArray:
    """Give the directions of edges and the colours on a grid, the same for a mirrored crop."""
    count, top = len(crops), _TOP[attribute]
    band = crops[:, top : top + _ROWS * _CELL].astype(np.float32)
    edges = _edges(band)
    edges = (edges + edges[:, :, ::-1, -np.arange(_DIRECTIONS)])[:, :, : _COLUMNS // 2]
    colours = band.reshape(count, _ROWS // 2, 2 * _CELL, -1).mean(axis=2)
    colours = colours.reshape(count, _ROWS // 2, -1, 2 * _CELL, 3).mean(axis=3)
    colours = (colours + colours[:, :, ::-1])[:, :, : _COLUMNS // 4 + 1]
    colours /= crops.mean(axis=(1, 2, 3), keepdims=True) + 1
    return np.hstack([edges.reshape(count, -1), colours.reshape(count, -1)], dtype=np.float32)
