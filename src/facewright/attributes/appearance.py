"""Describes how a crop looks. A recogniser is trained to ignore what a person wears."""

import numpy as np

from facewright.arrays import CROP_SIZE, Crops, FloatArray

_CELLS, _DIRECTIONS = 14, 8
_CELL = CROP_SIZE // _CELLS
_CELL_OF = np.add.outer(np.arange(CROP_SIZE) // _CELL * _CELLS, np.arange(CROP_SIZE) // _CELL)
_FLAT = 2.0 * _CELL**2
"""A cell's total gradient from noise alone, which must not be scaled up into an edge."""


def appearance(crops: Crops) -> FloatArray:
    """Give each crop's directions of edges and its colour, on a grid of cells."""
    count = len(crops)
    pixels = crops.astype(np.float32)
    down, across = np.gradient(pixels @ np.array([0.299, 0.587, 0.114], np.float32), axis=(1, 2))
    direction = np.rint(np.arctan2(down, across) * (_DIRECTIONS / np.pi)).astype(np.int64)
    cell = np.arange(count)[:, None, None] * _CELLS**2 + _CELL_OF
    edges = np.bincount(
        (cell * _DIRECTIONS + direction % _DIRECTIONS).ravel(),
        np.sqrt(down**2 + across**2).ravel(),
        count * _CELLS**2 * _DIRECTIONS,
    ).reshape(count, _CELLS**2, _DIRECTIONS)
    edges = np.sqrt(edges / (edges.sum(axis=2, keepdims=True) + _FLAT))
    side = _CELLS // 2
    colours = pixels.reshape(count, side, 2 * _CELL, -1).mean(axis=2)
    colours = colours.reshape(count, side, side, 2 * _CELL, 3).mean(axis=3)
    colours /= colours.mean(axis=(1, 2, 3), keepdims=True) + 1
    return np.hstack([edges.reshape(count, -1), colours.reshape(count, -1)], dtype=np.float32)
