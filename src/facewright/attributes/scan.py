"""Applies a function of crops to many faces, on every core."""

from collections.abc import Callable
from functools import partial

import numpy as np

from facewright.arrays import Crops, FloatArray, IntArray
from facewright.data.faceset import CropStore, FaceSet
from facewright.parallel import map_chunks
from facewright.progress import progress

_FACES_PER_CHUNK = 1024
_FACES_PER_CALL = 32

CropFunction = Callable[[Crops], FloatArray]


def _apply(function: CropFunction, store: CropStore, rows: IntArray) -> FloatArray:
    batches = np.split(rows, range(_FACES_PER_CALL, len(rows), _FACES_PER_CALL))
    return np.concatenate([function(store.crops(batch)) for batch in batches])


def scan(title: str, function: CropFunction, faces: FaceSet, workers: int | None) -> FloatArray:
    """Give the function's row for each face, of which there is at least one."""
    chunks = np.split(faces.rows, range(_FACES_PER_CHUNK, len(faces), _FACES_PER_CHUNK))
    results = []
    with progress(title, len(faces), "faces") as advance:
        for result in map_chunks(partial(_apply, function, faces.store), chunks, workers):
            results.append(result)
            advance(len(result))
    return np.concatenate(results)
