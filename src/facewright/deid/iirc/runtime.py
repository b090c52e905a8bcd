"""Running a trained IIRC-GAN."""

from pathlib import Path

import numpy as np

from facewright.arrays import Crops, FloatArray
from facewright.deid.card import Card
from facewright.deid.mask import MID_GREY, blank_faces, face_mask
from facewright.deid.runtime import Replaced, Runtime

GENERATOR_FILE = "generator.onnx"


class IircRuntime(Runtime):
    def __init__(self, folder: Path, card: Card) -> None:
        super().__init__(folder, card)
        self._session = self.open(GENERATOR_FILE)

    def target(self, secret: bytes) -> FloatArray:
        """Give the secret's bits as +1 and -1.

        Unlike a normal draw, no such vector is near the average face or extreme in any component.
        """
        bits = np.unpackbits(np.frombuffer(secret, np.uint8))[: self.card.target_dims]
        return np.asarray(2.0 * bits - 1, np.float32)

    def replace(self, crops: Crops, targets: FloatArray, shapes: FloatArray) -> Replaced:
        blanked = blank_faces(crops).transpose(0, 3, 1, 2).astype(np.float32) / MID_GREY - 1
        [images] = self._session.run(None, {"blanked": blanked, "identity": targets})
        new = np.rint((images.transpose(0, 2, 3, 1) + 1) * MID_GREY).clip(0, 255).astype(np.uint8)
        return Replaced(new, np.broadcast_to(face_mask(), new.shape[:3]), np.zeros(len(new), bool))
