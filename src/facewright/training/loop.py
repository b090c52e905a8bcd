"""The loop that trains every network: schedule, resuming and reports."""

import math
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch

from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.training.batches import load_batches
from facewright.training.checkpoints import Checkpoint
from facewright.training.config import RunConfig
from facewright.training.heap import reusing_memory
from facewright.training.ranks import Ranks
from facewright.training.step import Trainee, seeded, take_step
from facewright.training.store import Folder, Store
from facewright.training.tally import Tally

Log = Callable[[int, dict[str, float]], None]

MOST_SKIPPED_IN_A_ROW = 10
_REPORTS = 50
_MOST_STEPS_BETWEEN_REPORTS = 100


def rate_share(step: int, steps: int, warmup_share: float) -> float:
    """Give the share of the peak learning rate that a step uses. It is never zero."""
    warmup = int(warmup_share * steps)
    return min((step + 1) / (warmup + 1), (steps - step) / (steps - warmup))


def peak_memory(config: RunConfig) -> float:
    """Give the most gigabytes that this rank has held on its device."""
    if config.device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


@contextmanager
def on_device(config: RunConfig) -> Iterator[None]:
    """Let cuDNN and the heap gain from repeating shapes, and explain a GPU that is too small."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with reusing_memory():
            yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"The GPU ran out of memory with batch_size={config.batch_size}. Set a lower "
            "faces_per_pass, which keeps the batch and the checkpoint, or use more GPUs."
        ) from error
    finally:
        torch.backends.cudnn.benchmark = before


def _require_progress(tally: Tally, steps: int) -> None:
    if tally.skipped_in_a_row >= min(MOST_SKIPPED_IN_A_ROW, steps):
        raise UserError(
            f"Training diverged at step {tally.step}: the loss or its gradient was not finite "
            f"{tally.skipped_in_a_row} times in a row. Lower learning_rate, or set precision=fp32."
        )


def run_steps(
    description: str,
    trainee: Trainee,
    faces: FaceSet,
    config: RunConfig,
    ranks: Ranks,
    checkpoints: Path | Store | None = None,
    log: Log | None = None,
) -> dict[str, float]:
    """Train to the last step, from the checkpoint in `checkpoints` if there is one.

    On the first rank, `log` gets the steps done, the averages since its last call, and the rate,
    speed and memory. The result is the last such averages, with `steps` and `skipped_steps`.
    """
    steps, scaled = config.steps_for(len(faces)), config.precision == "fp16"
    peaks = [[group["lr"] for group in optimiser.param_groups] for optimiser in trainee.optimisers]
    store = Folder(checkpoints) if isinstance(checkpoints, Path) else checkpoints
    checkpoint = None if store is None else Checkpoint(store, trainee, faces, config, ranks)
    tally = checkpoint.restore() if checkpoint else Tally()
    report_every = min(math.ceil(steps / _REPORTS), _MOST_STEPS_BETWEEN_REPORTS)
    first_step = reported_step = tally.step
    with (
        on_device(config),
        ranks.progress(description, steps - first_step, "steps") as advance,
        closing(load_batches(faces, config, ranks, first_step)) as loader,
    ):
        reported_at = time.monotonic()
        for batches in loader:
            share = rate_share(tally.step, steps, config.warmup_share)
            for optimiser, rates in zip(trainee.optimisers, peaks, strict=True):
                for group, peak in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = peak * share
            scale = tally.loss_scale if scaled else 1.0
            if ranks.size > 2 and tally.step == first_step:
                # DDP regroups gradients after its first pass, which changes the order in which
                # more than two are added. A resumed run must add them as the whole run would.
                with seeded(config.seed):
                    take_step(trainee, batches, config, ranks, rehearsal=True)
            with seeded(config.seed, 1 + tally.step, ranks.rank):
                tally.count(take_step(trainee, batches, config, ranks, scale))
            _require_progress(tally, steps)
            if (steps - tally.step) % report_every == 0:
                tally.report()
                speed = (tally.step - reported_step) / (time.monotonic() - reported_at)
                vitals = {
                    "epoch": tally.step * config.batch_size / len(faces),
                    "learning_rate": share * trainee.learning_rate,
                    "skipped_steps": tally.skipped,
                    "faces_per_second": speed * config.batch_size,
                    "peak_memory_gb": peak_memory(config),
                } | ({"loss_scale": scale} if scaled else {})
                with ranks.together():
                    if log and ranks.first:
                        log(tally.step, tally.reported | vitals)
                reported_step, reported_at = tally.step, time.monotonic()
            if checkpoint:
                checkpoint.save_if_due(tally)
            advance(1)
    return tally.reported | {"steps": tally.step, "skipped_steps": tally.skipped}
