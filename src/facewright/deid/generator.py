"""A trained generator of either method, and running it."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from facewright.arrays import Crops, FloatArray
from facewright.deid.card import Card, read_card
from facewright.deid.runtime import Replaced, Runtime
from facewright.device import gpus_for
from facewright.errors import UserError
from facewright.similarity.blocks import spans

_CPU_BATCH, _GPU_BATCH = 16, 100


def _runtime(folder: Path, card: Card) -> Runtime:
    if card.subject != "faces":
        raise UserError(
            f"{folder}: this generator draws {card.subject}. Give --masks, or one for faces."
        )
    if card.method == "ciagan":
        from facewright.deid.ciagan.runtime import CiaganRuntime

        return CiaganRuntime(folder, card)
    from facewright.deid.iirc.runtime import IircRuntime

    return IircRuntime(folder, card)


class Generator:
    """Paints new faces into aligned crops, on one thread or a GPU."""

    def __init__(self, folder: Path) -> None:
        self.card = read_card(folder)
        self.runtime = _runtime(folder, self.card)
        self._batch = _GPU_BATCH if gpus_for("onnxruntime") else _CPU_BATCH

    def targets(self, secrets: Iterable[bytes]) -> FloatArray:
        """Give the (faces, target_dims) identities that secrets of 32 bytes stand for."""
        targets = [self.runtime.target(secret) for secret in secrets]
        return np.array(targets, np.float32).reshape(-1, self.card.target_dims)

    def require_guide(self, fingerprint: str) -> None:
        """Refuse to rotate the embeddings of any recogniser but the one that guided training."""
        if fingerprint != self.card.guide:
            raise UserError(
                f"{self.runtime.folder}: trained with another recogniser, whose embeddings alone "
                "it can rotate. Use the models that it was trained with."
            )

    def replace(
        self, crops: Crops, targets: FloatArray, shapes: FloatArray | None = None
    ) -> Replaced:
        """Give each of one or more crops the face of its target."""
        shapes = self.runtime.shapes(crops) if shapes is None else shapes
        parts = [
            self.runtime.replace(crops[rows], targets[rows], shapes[rows])
            for rows in spans(0, len(crops), self._batch)
        ]
        return Replaced._make(np.concatenate(column) for column in zip(*parts, strict=True))
