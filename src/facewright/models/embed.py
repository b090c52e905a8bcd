"""Embeds aligned crops with an ONNX recogniser.

Every recogniser follows InsightFace's convention: its input is (n, 3, 112, 112) float32 RGB,
scaled as (pixel - 127.5) / 127.5, and its output is (n, dim), not normalised.
"""

from pathlib import Path

import numpy as np

from facewright.arrays import CROP_SIZE, Crops, Embeddings, FloatArray
from facewright.errors import UserError
from facewright.models.runtime import RUNTIME_ERRORS, is_on_gpu, open_session
from facewright.similarity.blocks import spans
from facewright.similarity.vectors import normalise

_GPU_BATCH = 64


class Recogniser:
    """A loaded recogniser."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        try:
            self._session = open_session(path, threads)
            self._batch = _GPU_BATCH if is_on_gpu(self._session) else 1
            self._input = self._session.get_inputs()[0].name
            self.dim: int = self.run(np.zeros((1, 3, CROP_SIZE, CROP_SIZE), np.float32)).shape[1]
        except RUNTIME_ERRORS as error:
            raise UserError(
                f"{path}: cannot be run as a recogniser: {error}. Give an ONNX model that maps "
                f"(n, 3, {CROP_SIZE}, {CROP_SIZE}) faces to (n, dim) vectors."
            ) from error

    def run(self, inputs: FloatArray) -> FloatArray:
        """Apply the graph to inputs, at least one, that already follow the convention.

        A vector's last bits can depend on the size of its batch. So the CPU takes a face at a time,
        and a GPU's short batch is filled up, which also spares cuDNN a plan for each size.
        """
        size, outputs = self._batch if len(inputs) > 1 else 1, []
        for rows in spans(0, len(inputs), size):
            batch, faces = np.ascontiguousarray(inputs[rows]), rows.stop - rows.start
            if faces < size:
                batch = np.resize(batch, (size, *batch.shape[1:]))
            outputs.append(self._session.run(None, {self._input: batch})[0][:faces])
        return np.concatenate(outputs)

    def embed(self, crops: Crops) -> Embeddings:
        """Give a unit vector per crop."""
        vectors = np.empty((len(crops), self.dim), np.float32)
        for rows in spans(0, len(crops), self._batch):
            batch = crops[rows].transpose(0, 3, 1, 2).astype(np.float32, order="C")
            vectors[rows] = self.run((batch - np.float32(127.5)) / np.float32(127.5))
        return normalise(vectors)
