"""The searches in torch, in full float32, on any of its devices.

A device holds a tall block of rows while the other side streams past in narrow ones. So copying
costs little beside the products, only results come back, and memory does not grow with the data.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from facewright.arrays import FloatArray, IntArray
from facewright.device import USE_THE_CPU
from facewright.errors import UserError
from facewright.similarity.blocks import spans

Result = TypeVar("Result")
_Pairs = tuple[IntArray, IntArray, FloatArray]

_ROWS, _COLUMNS = 32768, 4096  # half a GiB of scores


@contextmanager
def _float32() -> Iterator[None]:
    """Keep out TF32 and bf16, whatever the process has allowed for training."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU has too little free memory to compare faces, which takes about 2 GB. "
            f"Name a freer one in CUDA_VISIBLE_DEVICES. {USE_THE_CPU}"
        ) from error
    finally:
        torch.set_float32_matmul_precision(before)


def _put(vectors: FloatArray, device: str) -> Tensor:
    # Torch takes no read-only array, which is what stored embeddings are.
    return torch.from_numpy(np.require(vectors, np.float32, "W")).to(device)


def _spread(
    work: Callable[[str, slice], Result], rows: int, devices: Sequence[str]
) -> Iterator[tuple[slice, Result]]:
    """Give each device a block of rows at a time, and yield the results in order."""
    blocks = spans(0, rows, _ROWS)
    with ThreadPoolExecutor(len(devices)) as pool:
        for wave in spans(0, len(blocks), len(devices)):
            with _float32():
                results = list(pool.map(work, devices, blocks[wave]))
            yield from zip(blocks[wave], results, strict=True)


def matmul(
    device: str, left: FloatArray, right: FloatArray, out: FloatArray | None = None
) -> FloatArray:
    """Multiply two matrices, as `np.matmul` does."""
    out = np.empty((len(left), right.shape[1]), np.float32) if out is None else out
    with _float32():
        torch.from_numpy(out).copy_(_put(left, device) @ _put(right, device))
    return out


def nearest(
    devices: Sequence[str],
    queries: FloatArray,
    gallery: FloatArray,
    rows: IntArray,
    skip: IntArray | None,
    advance: Callable[[int], None],
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Give the best gallery row of each of `queries[rows]`, its score, and the runner-up's."""

    def search(device: str, span: slice) -> list[Tensor]:
        left = _put(queries[rows[span]], device)
        skipped = None if skip is None else torch.tensor(skip[span, None], device=device).long()
        found = torch.zeros(len(left), dtype=torch.int64, device=device)
        best = second = torch.full_like(left[:, 0], -torch.inf)
        for columns in spans(0, len(gallery), _COLUMNS):
            scores = left @ _put(gallery[columns], device).T
            if skipped is not None:
                # A row whose skipped column lies in another block rewrites a score with itself.
                inside = (skipped - columns.start).clamp(0, scores.shape[1] - 1)
                here = inside + columns.start == skipped
                scores.scatter_(1, inside, scores.gather(1, inside).masked_fill(here, -torch.inf))
            top, winners = scores.max(dim=1)
            runners_up = scores.scatter_(1, winners[:, None], -torch.inf).amax(dim=1)
            second = second.maximum(runners_up).maximum(top.minimum(best))
            found = torch.where(top > best, winners + columns.start, found)
            best = best.maximum(top)
        return [result.cpu() for result in (found, best, second)]

    found, (best, second) = np.empty(len(rows), np.int64), np.empty((2, len(rows)), np.float32)
    for span, results in _spread(search, len(rows), devices):
        found[span], best[span], second[span] = (result.numpy() for result in results)
        advance(span.stop - span.start)
    return found, best, second


def pairs_above(devices: Sequence[str], vectors: FloatArray, threshold: float) -> Iterator[_Pairs]:
    """Yield, in parts, the rows i < j that score above a threshold, and their scores."""

    def search(device: str, rows: slice) -> list[_Pairs]:
        left, parts = _put(vectors[rows], device), []
        for columns in spans(rows.start, len(vectors), _COLUMNS):
            scores = left[: columns.stop - rows.start] @ _put(vectors[columns], device).T
            passed = scores > threshold
            if columns.start < rows.stop:
                passed.triu_(rows.start - columns.start + 1)
            down, across = passed.nonzero(as_tuple=True)
            first, second, high = (x.cpu().numpy() for x in (down, across, scores[down, across]))
            parts.append((first + rows.start, second + columns.start, high))
        return parts

    for _, parts in _spread(search, len(vectors), devices):
        yield from parts
