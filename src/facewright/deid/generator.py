"""A trained generator's folder, and running it."""

from pathlib import Path

import numpy as np

from facewright.arrays import Crops, FloatArray
from facewright.deid.mask import MID_GREY, blank_faces
from facewright.errors import UserError
from facewright.models.runtime import RUNTIME_ERRORS, is_on_gpu, open_session
from facewright.similarity.blocks import spans

GENERATOR_FILE = "generator-v1.onnx"
"""The version stands for the mask and for the graph's inputs."""

_CPU_BATCH, _GPU_BATCH = 16, 100


class Generator:
    """Paints new faces into aligned crops, on one thread or a GPU."""

    def __init__(self, folder: Path) -> None:
        try:
            self._session = open_session(folder / GENERATOR_FILE)
        except RUNTIME_ERRORS as error:
            raise UserError(
                f"{folder}: not a generator, as its {GENERATOR_FILE} is missing or damaged. "
                "Name the right folder, or train the generator again."
            ) from error
        self.identity_dims: int = self._session.get_inputs()[1].shape[1]

    def replace_faces(self, crops: Crops, targets: FloatArray) -> Crops:
        """Give each crop the face of its (identity_dims,) target."""
        replaced = blank_faces(crops)
        for rows in spans(0, len(crops), _GPU_BATCH if is_on_gpu(self._session) else _CPU_BATCH):
            blanked = replaced[rows].transpose(0, 3, 1, 2).astype(np.float32) / MID_GREY - 1
            [images] = self._session.run(None, {"blanked": blanked, "identity": targets[rows]})
            replaced[rows] = np.rint((images.transpose(0, 2, 3, 1) + 1) * MID_GREY).clip(0, 255)
        return replaced
