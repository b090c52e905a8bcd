"""Picks the method's training function."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facewright.arrays import Embeddings
from facewright.data.faceset import FaceSet
from facewright.deid.config import DeidConfig


def training_work(
    faces: FaceSet, embeddings: Embeddings, guide: Path, config: DeidConfig
) -> "partial[dict[str, float]]":
    """Give the call that `cluster.launch` runs. It lacks only `out`, `checkpoints` and `log`."""
    train: Callable[..., dict[str, float]]
    if config.method == "ciagan":
        from facewright.deid.ciagan.training import train_ciagan as train
    else:
        from facewright.deid.iirc.training import train_iirc as train
    return partial(train, faces=faces, embeddings=embeddings, guide=guide, config=config)


def body_training_work(
    bodies: FaceSet, silhouettes: NDArray[np.uint8], config: DeidConfig
) -> "partial[dict[str, float]]":
    """Give the same for what `ciagan.bodies.read_bodies` has read."""
    from facewright.deid.ciagan.training import train_ciagan

    return partial(train_ciagan, faces=bodies, silhouettes=silhouettes, config=config)
