"""Batches of faces, in an order that depends on nothing but the seed and the step."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from facewright.arrays import Crops, IntArray
from facewright.data.faceset import FaceSet
from facewright.parallel import cores
from facewright.training.config import RunConfig

_MOST_DECODERS = 8


class Batch(NamedTuple):
    """The faces of one step, on the training device."""

    positions: Tensor
    """(faces,) places in the FaceSet, with which to look up labels or embeddings."""
    images: Tensor
    """(faces, 3, 112, 112), as `to_images` gives them."""


def to_images(crops: Crops, device: str = "cpu") -> Tensor:
    """Turn crops into a recogniser's input: float32 RGB from -1 to 1, channels last."""
    return (torch.from_numpy(crops).to(device).permute(0, 3, 1, 2).float() - 127.5) / 127.5


def mirror(images: Tensor) -> Tensor:
    """Flip a random half of the images from left to right."""
    flipped = torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5
    return torch.where(flipped, images.flip(3), images)


def batch_positions(faces: int, config: RunConfig, first_step: int) -> Iterator[IntArray]:
    """Cut shuffled epochs, laid end to end, into the batches from `first_step` on."""
    first_epoch, offset = divmod(first_step * config.batch_size, faces)
    orders = (
        np.random.default_rng([config.seed, epoch]).permutation(faces)
        for epoch in count(first_epoch)
    )
    pending = next(orders)[offset:]
    for _ in range(first_step, config.steps):
        while len(pending) < config.batch_size:
            pending = np.concatenate([pending, next(orders)])
        yield pending[: config.batch_size]
        pending = pending[config.batch_size :]


def load_batches(
    faces: FaceSet, config: RunConfig, first_step: int
) -> Generator[Batch, None, None]:
    """Yield the batches from `first_step` on, while threads decode the next few."""
    decoders = min(cores(), _MOST_DECODERS)
    upcoming = batch_positions(len(faces), config, first_step)
    queue: deque[tuple[IntArray, Future[Crops]]] = deque()
    with ThreadPoolExecutor(decoders) as pool:
        for _ in range(first_step, config.steps):
            for positions in islice(upcoming, decoders + 1 - len(queue)):
                queue.append((positions, pool.submit(faces.crops, positions)))
            positions, crops = queue.popleft()
            yield Batch(
                torch.from_numpy(positions).to(config.device),
                to_images(crops.result(), config.device),
            )
