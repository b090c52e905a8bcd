"""What somebody who knows the method would fine-tune a recogniser on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from facewright.data.crops import encode_crop
from facewright.data.faceset import FaceSet, write_faceset
from facewright.deid.batches import bare_batch, spans
from facewright.privacy.inspection import Paired
from facewright.privacy.sample import sample_people
from facewright.privacy.versions import BASELINES, BLANKED
from facewright.training.config import TrainConfig

_MOST_FACES = 10_000
_FINE_TUNING_RATE = 1.5e-3


def attack_settings(config: TrainConfig) -> TrainConfig:
    """Fine-tune at the full rate. Among few people, the usual one would learn next to nothing."""
    if config.backbone != "teacher" or config.learning_rate:
        return config
    return config.model_copy(update={"learning_rate": _FINE_TUNING_RATE})


def attack_set(faces: Paired, out: Path) -> FaceSet:
    """Store each face as it was, as released and blanked, all under its real identity.

    Blanked faces teach the recogniser to use the surroundings. They also make its figure for a
    blanked face a fair yardstick for the released one.
    """
    nobody = np.zeros(len(faces.identities), bool)
    faces = faces.select(sample_people(faces.identities, nobody, _MOST_FACES))
    rows = np.arange(len(faces.identities))

    def batches() -> Iterator[pa.Table]:
        for some in (rows[part] for part in spans(len(rows))):
            blanked = list(map(encode_crop, BASELINES[BLANKED](faces.originals.crops(some))))
            versions = faces.originals.encoded(some), faces.released.encoded(some), blanked
            for number, crops in enumerate(versions):
                yield bare_batch(some + number * len(rows), faces.identities[some], crops)

    return write_faceset(out, batches(), shards=1)
