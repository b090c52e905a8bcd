"""Running a trained IIRC-GAN."""

from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from facewright.arrays import Crops, Embeddings, FloatArray
from facewright.deid.card import Card, not_a_generator
from facewright.deid.iirc.pose import POSE_DIMS, read_pose
from facewright.deid.iirc.rotation import rotation
from facewright.deid.mask import MID_GREY
from facewright.deid.runtime import Replaced, Runtime
from facewright.errors import UserError
from facewright.similarity.vectors import normalise

GENERATOR_FILE, LINEAR_FILE = "generator.onnx", "linear.npz"


class LinearMaps(NamedTuple):
    """What prepares the network's inputs."""

    reader: FloatArray
    """The weights of `read_pose`."""
    mean: FloatArray
    whitening: FloatArray
    """(embedding dim, dims) takes the guide's embeddings, less their mean, to identity vectors."""

    def identities(self, embeddings: Embeddings) -> FloatArray:
        """Give identity vectors, each as long as a vector of signs."""
        vectors = normalise((embeddings - self.mean) @ self.whitening)
        return vectors * np.float32(vectors.shape[1] ** 0.5)

    def save(self, folder: Path) -> None:
        np.savez(folder / LINEAR_FILE, **self._asdict())


class IircRuntime(Runtime):
    def __init__(self, folder: Path, card: Card) -> None:
        super().__init__(folder, card)
        self._session = self.open(GENERATOR_FILE)
        try:
            with (folder / LINEAR_FILE).open("rb") as file:
                self.maps = LinearMaps(**np.load(file))
        except (OSError, EOFError, ValueError, TypeError, BadZipFile) as error:
            raise not_a_generator(folder, LINEAR_FILE) from error

    def target(self, secret: bytes) -> FloatArray:
        """Give the secret's bits as +1 and -1.

        Unlike a normal draw, no such vector is near the average face or extreme in any component.
        """
        bits = np.unpackbits(np.frombuffer(secret, np.uint8))[: self.card.target_dims]
        return np.asarray(2.0 * bits - 1, np.float32)

    def rotated(self, embeddings: Embeddings, key: bytes, version: int) -> FloatArray:
        if embeddings.shape[1] != len(self.maps.mean):
            raise UserError(
                f"{self.folder}: its guide gave embeddings of {len(self.maps.mean)} numbers, and "
                f"these have {embeddings.shape[1]}. Use the models that it was trained with."
            )
        return self.maps.identities(embeddings) @ rotation(key, version, self.card.target_dims)

    def shapes(self, crops: Crops) -> FloatArray:
        """Give each face's pose as two points, so that a video smooths it."""
        return read_pose(crops, self.maps.reader).reshape(-1, POSE_DIMS // 2, 2)

    def replace(self, crops: Crops, targets: FloatArray, shapes: FloatArray) -> Replaced:
        poses = shapes.reshape(-1, POSE_DIMS).astype(np.float32)
        inputs = {
            "crops": crops.transpose(0, 3, 1, 2).astype(np.float32, order="C") / MID_GREY - 1,
            "poses": np.nan_to_num(poses),
            "identities": targets,
        }
        [painted] = self._session.run(None, inputs)
        new = np.rint((painted[:, :3].transpose(0, 2, 3, 1) + 1) * MID_GREY).clip(0, 255)
        masks, declined = painted[:, 3], np.asarray(np.isnan(poses).any(axis=1))
        return Replaced(new.astype(np.uint8), masks, masks, declined)
