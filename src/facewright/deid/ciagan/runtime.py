"""Runs a trained CIAGAN without torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from pydantic import Field

from facewright.arrays import CROP_SIZE, Crops, FloatArray
from facewright.config import Config
from facewright.deid.card import CARD_FILE, Card, not_a_generator
from facewright.deid.ciagan.drawing import Scene, can_draw, face_scene, network_inputs
from facewright.deid.ciagan.identities import CODES_FILE, Identities
from facewright.deid.ciagan.prior import PRIOR_FILE, Prior
from facewright.deid.mask import MID_GREY
from facewright.deid.runtime import Replaced, Runtime
from facewright.models.landmarks68 import find_shapes

NETWORK_FILE = "generator.onnx"


class Details(Config):
    """CIAGAN's part of `generator.json`."""

    mixed: int = Field(ge=3)
    prior: bool
    licences: list[str]


class CiaganRuntime(Runtime):
    """A target holds a weight for each training identity. Those of secrets are mixtures."""

    def __init__(self, folder: Path, card: Card) -> None:
        super().__init__(folder, card)
        self._session = self.open(NETWORK_FILE)
        with self._reading(CARD_FILE):
            details = Details.model_validate(card.details)
        with self._reading(CODES_FILE):
            codes = np.load(folder / CODES_FILE)
            if not len(codes) == card.target_dims == self._session.get_inputs()[-1].shape[1]:
                raise ValueError("these identities are another generator's")
            self.identities = Identities(codes, details.mixed)
        self._prior = None
        if details.prior:
            with self._reading(PRIOR_FILE), np.load(folder / PRIOR_FILE) as arrays:
                self._prior = Prior(**arrays)

    @contextmanager
    def _reading(self, file: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
            raise not_a_generator(self.folder, file) from error

    def target(self, secret: bytes) -> FloatArray:
        return self.identities.mixture(secret)

    def shapes(self, crops: Crops) -> FloatArray:
        return find_shapes(crops)

    def paint(self, scenes: list[Scene], targets: FloatArray) -> Crops:
        """Run the network on one or more scenes."""
        [images] = self._session.run(None, network_inputs(scenes) | {"target": targets})
        return np.asarray(np.rint((images.transpose(0, 2, 3, 1) + 1) * MID_GREY).clip(0, 255), "B")

    def replace(self, crops: Crops, targets: FloatArray, shapes: FloatArray) -> Replaced:
        drawn = can_draw(shapes)
        # A face that is declined comes back grey, so that a careless caller leaks nothing.
        new = np.full_like(crops, round(MID_GREY))
        masks, changed = np.ones((2, len(crops), CROP_SIZE, CROP_SIZE), np.float32)
        faces = zip(crops[drawn], shapes[drawn], self.identities.code(targets[drawn]), strict=True)
        scenes = [
            self._prior.scene(crop, shape, code) if self._prior else face_scene(crop, shape)
            for crop, shape, code in faces
        ]
        if scenes:
            new[drawn] = self.paint(scenes, targets[drawn])
            masks[drawn] = [scene.mask for scene in scenes]
            changed[drawn] = [scene.changed for scene in scenes]
        return Replaced(new, masks, changed, ~drawn)
