"""Picks the method's training function."""

from functools import partial
from pathlib import Path

from facewright.arrays import Embeddings
from facewright.data.faceset import FaceSet
from facewright.deid.config import DeidConfig


def training_work(
    faces: FaceSet, embeddings: Embeddings, guide: Path, config: DeidConfig
) -> "partial[dict[str, float]]":
    """Give the call that `cluster.launch` runs. It lacks only `out`, `checkpoints` and `log`."""
    if config.method == "ciagan":
        from facewright.deid.ciagan.training import train_ciagan as train
    else:
        from facewright.deid.iirc.training import train_iirc as train
    return partial(train, faces=faces, embeddings=embeddings, guide=guide, config=config)
