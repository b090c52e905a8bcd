"""A quick look at held-out faces while a recogniser trains. It never steers the training."""

import numpy as np
from torch import nn

from facewright.arrays import Embeddings, IntArray
from facewright.data.faceset import FaceSet
from facewright.evaluation.rates import rate_key, supported_rates, threshold_at
from facewright.similarity.groups import Groups
from facewright.training.centres import embed
from facewright.training.config import TrainConfig

_MOST_FACES = {"cpu": 256, "cuda": 4096}
_FACES_PER_PERSON = 4


def true_accept_rates(units: Embeddings, identities: IntArray) -> dict[str, float]:
    """Score all pairs, at each false accept rate that they support. A tie is no match."""
    pairs = np.triu_indices(len(units), 1)
    scores, same = (units @ units.T)[pairs], identities[pairs[0]] == identities[pairs[1]]
    genuine, impostors = scores[same], scores[~same]
    return {
        f"validation/tar_at_far/{rate_key(rate)}": float((genuine > threshold).mean())
        for rate in supported_rates(len(impostors))
        if len(genuine) and (threshold := threshold_at(impostors, rate)) is not None
    }


def validate(backbone: nn.Module, faces: FaceSet, config: TrainConfig) -> dict[str, float]:
    """Give true accept rates on a few faces of each of some people, the same ones every time."""
    people = Groups.of(faces.identities, np.ones(len(faces), bool), fewest=2)
    if len(people) < 2:
        return {}
    most = _MOST_FACES[config.device]
    some = [people[person][:_FACES_PER_PERSON] for person in range(min(len(people), most))]
    positions = np.concatenate(some)[:most]
    units = embed(backbone, faces, positions, config).cpu().numpy()
    return true_accept_rates(units, faces.identities[positions])
