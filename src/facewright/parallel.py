"""Spreads independent chunks of work over this machine's cores."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib

from facewright.device import gpus_for

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

# Some decode while another's batch runs. Each holds its own CUDA context and copy of the models.
_WORKERS_PER_GPU = 4
# An idle worker keeps its GPU memory, which the training that follows may need.
_IDLE_SECONDS, _IDLE_SECONDS_ON_GPU = 300, 5


def cores() -> int:
    """Count the cores that this process may use, within its affinity and container quota."""
    return int(joblib.cpu_count())


def worker_number() -> int:
    """Give this worker's place in the order of starting, from 1, or 0 in any other process."""
    kind, _, number = multiprocessing.current_process().name.partition("-")
    return int(number.rpartition(":")[2]) if kind == "LokyProcess" else 0


def exit_with(parent: int) -> None:
    """End this process when the one that started it ends."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def map_chunks(
    function: Callable[[Chunk], Result], chunks: Sequence[Chunk], workers: int | None = None
) -> Iterator[Result]:
    """Yield `function(chunk)` in order, from single-threaded processes that die with this one.

    One worker, or one chunk, runs in this process. By default there is a worker for each core, or
    where models run on GPUs, a few for each GPU.
    """
    gpus = gpus_for("onnxruntime")
    workers = min(workers or min(cores(), gpus * _WORKERS_PER_GPU or cores()), len(chunks))
    if workers <= 1:
        yield from map(function, chunks)
        return
    with joblib.parallel_config(
        "loky",
        inner_max_num_threads=1,
        initializer=exit_with,
        initargs=(os.getpid(),),
        idle_worker_timeout=_IDLE_SECONDS_ON_GPU if gpus else _IDLE_SECONDS,
    ):
        pool = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    yield from pool(joblib.delayed(function)(chunk) for chunk in chunks)
