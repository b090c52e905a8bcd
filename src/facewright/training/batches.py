"""Batches of faces, in an order that depends on nothing but the seed and the step."""

import math
import os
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
from facewright.errors import UserError
from facewright.parallel import cores
from facewright.training.config import RunConfig
from facewright.training.ranks import Ranks, part

_MOST_DECODERS = 8


class Batch(NamedTuple):
    """The faces that one rank takes through the networks at once."""

    positions: IntArray
    """(faces,) places in the FaceSet, with which to look up labels or embeddings."""
    images: Tensor
    """(faces, 3, 112, 112) on the training device, as `to_images` gives them."""
    all_positions: IntArray
    """The positions of every rank in this pass, in order of rank."""


def to_images(crops: Crops | Tensor, device: str = "cpu") -> Tensor:
    """Turn crops into a recogniser's input: float32 RGB from -1 to 1, channels last."""
    pixels = torch.as_tensor(crops).to(device, non_blocking=True)
    return (pixels.permute(0, 3, 1, 2) - 127.5).div_(127.5)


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
    for _ in range(first_step, config.steps_for(faces)):
        while len(pending) < config.batch_size:
            pending = np.concatenate([pending, next(orders)])
        yield pending[: config.batch_size]
        pending = pending[config.batch_size :]


def count_passes(config: RunConfig, ranks: int) -> int:
    """Give the passes that make up a step, or refuse a batch that is too small to share out."""
    if config.batch_size < 2 * ranks:
        raise UserError(
            f"batch_size is {config.batch_size} over all {ranks} ranks, and each needs at least 2 "
            f"faces. Raise it: {128 * ranks} suits as many GPUs."
        )
    return math.ceil(config.batch_size / (ranks * (config.faces_per_pass or config.batch_size)))


def load_batches(
    faces: FaceSet, config: RunConfig, ranks: Ranks, first_step: int
) -> Generator[list[Batch], None, None]:
    """Yield this rank's passes for each step from `first_step` on, while threads decode ahead."""
    passes = count_passes(config, ranks.size)
    neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    decoders = min(math.ceil(cores() / neighbours), _MOST_DECODERS)
    gpu = torch.cuda.current_device() if config.device == "cuda" else None

    def decode(everyones: IntArray) -> tuple[IntArray, Tensor, IntArray]:
        own = everyones[ranks.own(len(everyones))]
        crops = torch.from_numpy(faces.crops(own))
        if gpu is not None:
            with torch.cuda.device(gpu):  # A new thread starts on the first GPU.
                crops = crops.pin_memory()
        return own, crops, everyones

    upcoming = batch_positions(len(faces), config, first_step)
    queue: deque[list[Future[tuple[IntArray, Tensor, IntArray]]]] = deque()
    with ThreadPoolExecutor(decoders) as pool:
        for _ in range(first_step, config.steps_for(len(faces))):
            for step in islice(upcoming, math.ceil(decoders / passes) + 1 - len(queue)):
                spans = (part(len(step), index, passes) for index in range(passes))
                queue.append([pool.submit(decode, step[span]) for span in spans])
            yield [
                Batch(own, to_images(crops, config.device), everyones)
                for own, crops, everyones in map(Future.result, queue.popleft())
            ]
