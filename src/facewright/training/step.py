"""One optimiser step of any network: precision, accumulation, clipping and skipping."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from facewright.arrays import IntArray
from facewright.training.batches import Batch
from facewright.training.config import RunConfig
from facewright.training.ranks import Ranks, select_device


class Update(NamedTuple):
    """A mean loss over a pass's faces, the optimisers that descend it, and scalars to report."""

    loss: Tensor
    optimisers: Sequence[Optimizer]
    values: dict[str, Tensor]


class Shard(NamedTuple):
    """State that is split by row over the ranks, outside any network."""

    tables: Sequence[Tensor]
    """This rank's rows of each table."""
    rows: slice
    optimiser: Optimizer
    """The one that moves them. Its gradient differs from rank to rank."""
    choose: Callable[[IntArray], object]
    """Picks the rows that a step works on, given the positions of all its faces."""


class Trainee(NamedTuple):
    """What a run trains."""

    networks: nn.Module
    """What every rank has a copy of, already through `place`. The loop sets no modes."""
    optimisers: Sequence[Optimizer]
    """Each made with its peak learning rate."""
    updates: Callable[[Batch], Iterator[Update]]
    """Yields a pass's updates. Each is applied before the next is computed, as a GAN needs.

    It runs under autocast, with torch's random numbers seeded from the seed, step and rank.
    """
    learning_rate: float
    """The peak rate to report."""
    replicas: Sequence[nn.Module] = ()
    """What `replicate` made of the networks. An update's own network must run through these."""
    shard: Shard | None = None


def place(networks: nn.Module, config: RunConfig) -> None:
    """Move networks to the training device, channels last."""
    select_device(config.device)
    networks.to(config.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def seeded(*seeds: int) -> Iterator[None]:
    """Make torch's random numbers a function of `seeds`, and leave the caller's as they were."""
    in_use = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    gpus = [torch.cuda.current_device()] if in_use else []
    with torch.random.fork_rng(gpus):
        seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def autocast(config: RunConfig) -> torch.autocast:
    """Compute in the run's precision."""
    half = torch.float16 if config.precision == "fp16" else torch.bfloat16
    return torch.autocast(config.device, half, enabled=config.precision != "fp32")


def _parameters(optimiser: Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _gradients(optimiser: Optimizer) -> list[Tensor]:
    return [parameter.grad for parameter in _parameters(optimiser) if parameter.grad is not None]


def _accumulate(
    trainee: Trainee, passes: list[tuple[Batch, Iterator[Update]]], config: RunConfig, scale: float
) -> Update | None:
    """Sum the gradients of every pass's next update, and give its means over the passes."""
    sums: dict[str, Tensor] = {}
    losses = []
    for index, (batch, updates) in enumerate(passes):
        with ExitStack() as unsynchronised:
            for replica in trainee.replicas:
                if isinstance(replica, DistributedDataParallel) and index + 1 < len(passes):
                    unsynchronised.enter_context(replica.no_sync())
            with autocast(config):
                update = next(updates, None)
            if update is None:
                return None
            share = len(batch.all_positions) / config.batch_size
            parameters = [p for optimiser in update.optimisers for p in _parameters(optimiser)]
            torch.autograd.backward(update.loss * (share * scale), inputs=parameters)
        losses.append(share * update.loss.detach().float())
        for name, value in update.values.items():
            sums[name] = sums.get(name, 0) + share * value.detach().float()
    return update and Update(torch.stack(losses).sum(), update.optimisers, sums)


def _apply(
    update: Update, trainee: Trainee, config: RunConfig, ranks: Ranks, scale: float
) -> dict[str, float] | None:
    """Clip and descend, and give the values over all ranks; or None if any was not finite."""
    squares = [
        nn.utils.get_total_norm(_gradients(optimiser)).to(update.loss.device).div(scale).square()
        * (ranks.size if trainee.shard and optimiser is trainee.shard.optimiser else 1)
        for optimiser in update.optimisers
    ]
    # The one time in an update that the host waits for the device. Every rank gets the same answer.
    means = ranks.sum(torch.stack([*update.values.values(), update.loss, *squares])) / ranks.size
    numbers = means.tolist()
    if not math.isfinite(sum(numbers)):
        return None
    for optimiser, square in zip(update.optimisers, numbers[-len(squares) :], strict=True):
        factor = min(config.clip_norm / (math.sqrt(square) + 1e-6), 1) / scale
        if factor != 1:
            torch._foreach_mul_(_gradients(optimiser), factor)
        optimiser.step()
    return dict(zip(update.values, numbers, strict=False))


def take_step(
    trainee: Trainee,
    batches: list[Batch],
    config: RunConfig,
    ranks: Ranks,
    loss_scale: float = 1.0,
    rehearsal: bool = False,
) -> dict[str, float] | None:
    """Give the step's values, or None if it stopped at an update that was not finite.

    A rehearsal computes every gradient and changes nothing.
    """
    # A bad batch would stay in batch norm's running statistics, though no optimiser saw it.
    statistics = [b for name, b in trainee.networks.named_buffers() if ".running_" in f".{name}"]
    before = torch._foreach_mul(statistics, 1) if statistics else ()
    if trainee.shard:
        trainee.shard.choose(np.concatenate([batch.all_positions for batch in batches]))
    passes = [(batch, trainee.updates(batch)) for batch in batches]
    values: dict[str, float] | None = {}
    while values is not None and (update := _accumulate(trainee, passes, config, loss_scale)):
        if not rehearsal:
            applied = _apply(update, trainee, config, ranks, loss_scale)
            values = applied if applied is None else values | applied
        for optimiser in update.optimisers:
            optimiser.zero_grad()
    if values is None or rehearsal:
        for buffer, old in zip(statistics, before, strict=True):
            buffer.copy_(old)
    return values
