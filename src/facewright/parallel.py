"""Spreads independent chunks of work over this machine's cores."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


def cores() -> int:
    """Count the cores that this process may use, within its affinity and container quota."""
    return int(joblib.cpu_count())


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

    One worker, or one chunk, runs in this process.
    """
    workers = min(workers or cores(), len(chunks))
    if workers <= 1:
        yield from map(function, chunks)
        return
    with joblib.parallel_config(
        "loky", inner_max_num_threads=1, initializer=exit_with, initargs=(os.getpid(),)
    ):
        pool = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
    yield from pool(joblib.delayed(function)(chunk) for chunk in chunks)
