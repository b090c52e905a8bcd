"""Embeds aligned crops with an ONNX recogniser.

Every recogniser follows InsightFace's convention: its input is (n, 3, 112, 112) float32 RGB,
scaled as (pixel - 127.5) / 127.5, and its output is (n, dim), not normalised.
"""

from pathlib import Path

import numpy as np

from facewright.arrays import CROP_SIZE, Crops, Embeddings, FloatArray
from facewright.errors import UserError
from facewright.models.runtime import RUNTIME_ERRORS, open_session
from facewright.similarity.vectors import normalise

_BATCH = 8


class Recogniser:
    """A loaded recogniser."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        try:
            self._session = open_session(path, threads)
            self._input = self._session.get_inputs()[0].name
            self.dim: int = self.run(np.zeros((1, 3, CROP_SIZE, CROP_SIZE), np.float32)).shape[1]
        except RUNTIME_ERRORS as error:
            raise UserError(
                f"{path}: cannot be run as a recogniser: {error}. Give an ONNX model that maps "
                f"(n, 3, {CROP_SIZE}, {CROP_SIZE}) faces to (n, dim) vectors."
            ) from error

    def run(self, inputs: FloatArray) -> FloatArray:
        """Apply the graph to inputs that already follow the convention."""
        return np.asarray(self._session.run(None, {self._input: inputs})[0])

    def embed(self, crops: Crops) -> Embeddings:
        """Give a unit vector per crop."""
        vectors = np.empty((len(crops), self.dim), np.float32)
        for start in range(0, len(crops), _BATCH):
            batch = crops[start : start + _BATCH].transpose(0, 3, 1, 2)
            vectors[start : start + _BATCH] = self.run(
                (batch.astype(np.float32, order="C") - np.float32(127.5)) / np.float32(127.5)
            )
        return normalise(vectors)
