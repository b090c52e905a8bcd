"""Runs a user's ONNX model for age, hat, glasses or mask."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from facewright.arrays import CROP_SIZE, Crops, FloatArray
from facewright.attributes.vocabulary import RANGES
from facewright.errors import UserError
from facewright.models.runtime import RUNTIME_ERRORS, open_session


@dataclass(frozen=True)
class OwnModel:
    """Takes (n, 3, height, width) RGB, scaled as (pixel - 127.5) / 127.5, as a recogniser does."""

    path: Path
    attribute: str

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnModel, (self.path, self.attribute)

    @cached_property
    def _session(self) -> Any:
        return open_session(self.path)

    def _refusal(self, cause: str) -> UserError:
        output = "years" if self.attribute == "age" else "the probability of yes"
        other = "" if self.attribute == "age" else ", or to (n, 2) scores for no and yes"
        return UserError(
            f"{self.path}: {cause}. Set attributes.models.{self.attribute} to an ONNX model that "
            f"maps (n, 3, height, width) faces to (n, 1), {output}{other}."
        )

    def _run(self, crops: Crops) -> FloatArray:
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4:
            raise self._refusal("does not take one batch of pictures")
        batch, _, *sides = inputs[0].shape
        height, width = (side if isinstance(side, int) else CROP_SIZE for side in sides)
        resized = np.stack([cv2.resize(crop, (width, height)) for crop in crops])
        pixels = (resized.transpose(0, 3, 1, 2).astype(np.float32, order="C") - 127.5) / 127.5
        batches = np.split(pixels, len(pixels) if batch == 1 else 1)
        outputs = [self._session.run(None, {inputs[0].name: faces})[0] for faces in batches]
        if any(
            np.shape(out)[:1] != (len(faces),) for out, faces in zip(outputs, batches, strict=True)
        ):
            raise self._refusal("does not give a result per face")
        return np.concatenate(outputs).astype(np.float32).reshape(len(crops), -1)

    def scores(self, crops: Crops) -> FloatArray:
        """Give years of age, or else a score that is above zero for yes."""
        try:
            outputs = self._run(crops)
        except RUNTIME_ERRORS as error:
            raise self._refusal(f"cannot be run: {str(error).rstrip('. ')}") from error
        if not np.isfinite(outputs).all():
            raise self._refusal("gave a result that is not a number")
        if outputs.shape[1] == 2 and self.attribute != "age":
            return outputs[:, 1] - outputs[:, 0]
        if outputs.shape[1] != 1:
            raise self._refusal(f"gives {outputs.shape[1]} numbers per face")
        if self.attribute == "age":
            return outputs[:, 0].clip(*RANGES["age"])
        if outputs.min() < -1e-5 or outputs.max() > 1 + 1e-5:
            raise self._refusal("gave a result outside 0 to 1, as if it lacked its sigmoid")
        return outputs[:, 0] - np.float32(0.5)
