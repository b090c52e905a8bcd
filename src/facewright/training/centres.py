"""Where class centres start. Each rank makes its own shard, the same for any number of ranks."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facewright.arrays import IntArray
from facewright.data.faceset import FaceSet
from facewright.similarity.groups import Groups
from facewright.training.batches import to_images
from facewright.training.config import TrainConfig
from facewright.training.ranks import Ranks
from facewright.training.step import autocast

_CLASSES_PER_DRAW = 1024
_FIRST_SPREAD = 0.01
_FACES_PER_MEAN = 4
_FACES_AT_ONCE = 32
_PEOPLE_AT_ONCE = 128


def random_centres(classes: slice, dim: int, config: TrainConfig) -> Tensor:
    """Give small random (classes, sub-centres, dim) centres on the training device."""
    shape = (config.sub_centres, dim)
    centres = torch.empty(classes.stop - classes.start, *shape, device=config.device)
    aligned = classes.start - classes.start % _CLASSES_PER_DRAW
    for start in range(aligned, classes.stop, _CLASSES_PER_DRAW):
        seed = np.random.SeedSequence(config.seed, spawn_key=[start]).generate_state(1)
        generator = torch.Generator().manual_seed(int(seed[0]))
        drawn = torch.randn(_CLASSES_PER_DRAW, *shape, generator=generator)
        low, high = max(start, classes.start), min(start + _CLASSES_PER_DRAW, classes.stop)
        centres[low - classes.start : high - classes.start] = drawn[low - start : high - start]
    return centres.mul_(_FIRST_SPREAD)


@torch.no_grad()
def embed(backbone: nn.Module, faces: FaceSet, positions: IntArray, config: TrainConfig) -> Tensor:
    """Give unit embeddings, on the training device, and leave the backbone as it was."""
    modes = {module: module.training for module in backbone.modules()}
    backbone.eval()
    with autocast(config):
        parts = [
            backbone(to_images(faces.crops(some), config.device)).float()
            for some in np.split(positions, range(_FACES_AT_ONCE, len(positions), _FACES_AT_ONCE))
        ]
    for module, training in modes.items():
        module.training = training
    return F.normalize(torch.cat(parts))


def class_means(
    backbone: nn.Module, faces: FaceSet, people: Groups, config: TrainConfig, ranks: Ranks
) -> Tensor:
    """Give this rank's (classes, sub-centres, dim) mean directions, from a few faces of each.

    Each sub-centre takes other faces, as far as a person has enough.
    """
    classes = ranks.own(len(people))
    picks = _FACES_PER_MEAN * config.sub_centres
    offsets = people.sizes[classes, None] * np.arange(picks) // picks
    chosen = people.rows[people.bounds[:-1][classes, None] + offsets]
    means = []
    with ranks.progress("Placing class centres", len(chosen), "people") as advance:
        for some in np.split(chosen, range(_PEOPLE_AT_ONCE, len(chosen), _PEOPLE_AT_ONCE)):
            positions, places = np.unique(some, return_inverse=True)
            places = places.reshape(len(some), config.sub_centres, -1)
            # A face that was picked twice counts once: its repeats point to a row of zeros.
            by_centre = torch.from_numpy(np.where(np.diff(places, prepend=-1), places, -1))
            units = F.pad(embed(backbone, faces, positions, config), (0, 0, 0, 1))
            means.append(F.normalize(units[by_centre].sum(2), dim=2))
            advance(len(some))
    return torch.cat(means)
