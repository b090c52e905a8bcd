"""What each method must offer in order to run without torch."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime

from facewright.arrays import BoolArray, Crops, Embeddings, FloatArray
from facewright.deid.card import Card, not_a_generator
from facewright.errors import UserError
from facewright.models.runtime import RUNTIME_ERRORS, open_session


class Replaced(NamedTuple):
    crops: Crops
    masks: FloatArray
    """(faces, 112, 112), from 0 to 1. Where it is 1, no pixel is the original's."""
    changed: FloatArray
    """The masks, and where original pixels were only moved. Where it is 0, they are in place."""
    declined: BoolArray
    """Faces that the method could not draw. Their crops and masks mean nothing."""


class Runtime(ABC):
    """One method's trained networks, on one thread or a GPU."""

    def __init__(self, folder: Path, card: Card) -> None:
        self.folder, self.card = folder, card

    def open(self, file: str) -> onnxruntime.InferenceSession:
        """Load one of the folder's ONNX files."""
        try:
            return open_session(self.folder / file)
        except RUNTIME_ERRORS as error:
            raise not_a_generator(self.folder, file) from error

    @abstractmethod
    def target(self, secret: bytes) -> FloatArray:
        """Give the (target_dims,) identity that 32 uniformly random bytes stand for."""

    def rotated(self, embeddings: Embeddings, key: bytes, version: int) -> FloatArray:
        """Give the (faces, target_dims) pseudonyms of the guide's embeddings."""
        raise UserError(
            f"{self.folder}: only IIRC-GAN rotates identities, and this is {self.card.method}. "
            "Choose another kind of identity."
        )

    def shapes(self, crops: Crops) -> FloatArray:
        """Find the (faces, points, 2) landmarks that steer the method; NaN where there are none.

        They are in the crop's pixels. A video smooths them over time before `replace` gets them.
        """
        return np.zeros((len(crops), 0, 2), np.float32)

    @abstractmethod
    def replace(self, crops: Crops, targets: FloatArray, shapes: FloatArray) -> Replaced:
        """Give each aligned crop the face of its target. The caller bounds the batch."""
