"""The step loop that trains every network: schedule, precision, clipping, resuming, reports."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.progress import progress
from facewright.training.batches import Batch, load_batches
from facewright.training.checkpoints import Checkpoint, Tally
from facewright.training.config import RunConfig

Log = Callable[[int, dict[str, float]], None]

MOST_SKIPPED_IN_A_ROW = 10
_REPORTS = 50
_MOST_STEPS_BETWEEN_REPORTS = 100


class Update(NamedTuple):
    """A loss, the optimisers that descend it, and the scalars to report."""

    loss: Tensor
    optimisers: Sequence[Optimizer]
    values: dict[str, Tensor]


class Trainee(NamedTuple):
    """What a run trains."""

    networks: nn.Module
    """Everything that training changes, already through `place`. The loop sets no modes."""
    optimisers: Sequence[Optimizer]
    """Each made with its peak learning rate."""
    updates: Callable[[Batch], Iterator[Update]]
    """Yields a step's updates. Each is applied before the next is computed, as a GAN needs.

    It runs under autocast, with torch's random numbers seeded from the seed and the step.
    """


def place(networks: nn.Module, config: RunConfig) -> None:
    """Move networks to the training device, channels last."""
    if config.device == "cuda" and not torch.cuda.is_available():
        raise UserError(
            "device is cuda, but torch finds no GPU. Install a CUDA build of torch on a machine "
            "that has one, or set device=cpu."
        )
    networks.to(config.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def seeded(*seeds: int) -> Iterator[None]:
    """Make torch's random numbers a function of `seeds`, and leave the caller's as they were."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []
    with torch.random.fork_rng(gpus):
        torch.manual_seed(int(np.random.SeedSequence(seeds).generate_state(1)[0]))
        yield


def autocast(config: RunConfig) -> torch.autocast:
    """Compute in the run's precision."""
    return torch.autocast(config.device, torch.bfloat16, enabled=config.precision == "bf16")


def rate_share(step: int, config: RunConfig) -> float:
    """Give the share of the peak learning rate that a step uses. It is never zero."""
    warmup = int(config.warmup_share * config.steps)
    return min((step + 1) / (warmup + 1), (config.steps - step) / (config.steps - warmup))


def _parameters(optimiser: Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _clip(optimiser: Optimizer, most: float) -> float:
    """Clip dense and sparse gradients together, and give the norm that they had."""
    parameters = _parameters(optimiser)
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = nn.utils.get_total_norm([g.coalesce().values() if g.is_sparse else g for g in gradients])
    nn.utils.clip_grads_with_norm_(parameters, most, norm)
    return float(norm)


def _apply(update: Update, config: RunConfig) -> bool:
    """Descend the loss, unless it or its gradient is not finite."""
    for optimiser in update.optimisers:
        optimiser.zero_grad()
    parameters = [p for optimiser in update.optimisers for p in _parameters(optimiser)]
    torch.autograd.backward(update.loss, inputs=parameters)
    norms = [_clip(optimiser, config.clip_norm) for optimiser in update.optimisers]
    if not math.isfinite(update.loss.item() + sum(norms)):
        return False
    for optimiser in update.optimisers:
        optimiser.step()
    return True


def _step(trainee: Trainee, batch: Batch, config: RunConfig) -> dict[str, float] | None:
    """Give the step's values, or None if it stopped at an update that was not finite."""
    # A bad batch would stay in batch norm's running statistics, though no optimiser saw it.
    statistics = [
        (buffer, buffer.clone())
        for name, buffer in trainee.networks.named_buffers()
        if name.endswith(("running_mean", "running_var"))
    ]
    values: dict[str, float] = {}
    updates = trainee.updates(batch)
    while True:
        with autocast(config):
            update = next(updates, None)
        if update is None:
            return values
        if not _apply(update, config):
            for buffer, before in statistics:
                buffer.copy_(before)
            return None
        values |= {name: value.item() for name, value in update.values.items()}


def _count(tally: Tally, values: dict[str, float] | None, config: RunConfig) -> None:
    tally.step += 1
    if values is not None:
        tally.skipped_in_a_row = 0
        tally.unreported.append(values)
        return
    tally.skipped += 1
    tally.skipped_in_a_row += 1
    if tally.skipped_in_a_row >= min(MOST_SKIPPED_IN_A_ROW, config.steps):
        raise UserError(
            f"Training diverged at step {tally.step}: the loss or its gradient was not finite "
            f"{tally.skipped_in_a_row} times in a row. Lower learning_rate, or set precision=fp32."
        )


def _averages(steps: list[dict[str, float]]) -> dict[str, float]:
    names = sorted({name for values in steps for name in values})
    return {name: fmean(values[name] for values in steps if name in values) for name in names}


def run_steps(
    description: str,
    trainee: Trainee,
    faces: FaceSet,
    config: RunConfig,
    checkpoints: Path | None = None,
    log: Log | None = None,
) -> dict[str, float]:
    """Train to the last step, from the checkpoint in `checkpoints` if there is one.

    `log` gets the steps done and the averages since its last call. The result is the last such
    averages, with `steps` and `skipped_steps`.
    """
    peaks = [[group["lr"] for group in optimiser.param_groups] for optimiser in trainee.optimisers]
    checkpoint = checkpoints and Checkpoint(
        checkpoints, trainee.networks, trainee.optimisers, faces, config
    )
    tally = checkpoint.restore() if checkpoint else Tally()
    report_every = min(math.ceil(config.steps / _REPORTS), _MOST_STEPS_BETWEEN_REPORTS)
    with (
        progress(description, config.steps - tally.step, "steps") as advance,
        closing(load_batches(faces, config, tally.step)) as batches,
    ):
        for batch in batches:
            share = rate_share(tally.step, config)
            for optimiser, rates in zip(trainee.optimisers, peaks, strict=True):
                for group, peak in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = peak * share
            with seeded(config.seed, 1 + tally.step):
                _count(tally, _step(trainee, batch, config), config)
            if tally.unreported and (config.steps - tally.step) % report_every == 0:
                tally.reported, tally.unreported = _averages(tally.unreported), []
                if log:
                    log(tally.step, tally.reported | {"learning_rate_share": share})
            if checkpoint:
                checkpoint.save_if_due(tally)
            advance(1)
    return tally.reported | {"steps": tally.step, "skipped_steps": tally.skipped}
