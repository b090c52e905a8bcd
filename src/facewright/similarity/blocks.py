"""All-pairs cosines, a block at a time, so that memory does not grow with the square."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from facewright.arrays import Embeddings, FloatArray
from facewright.device import torch_gpus

BLOCK = 2048
# With fewer multiplications than this, starting torch and CUDA takes longer than the CPU does.
_GPU_WORK = 2e11


class Block(NamedTuple):
    """The cosines of some rows against some columns."""

    rows: slice
    columns: slice
    scores: FloatArray


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Cut a range into slices of at most `size`."""
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]


def gpus_worth_using(multiplications: int) -> list[str]:
    """Name torch's devices for a job of this size. There are none if it is for the CPU."""
    gpus = torch_gpus() if multiplications >= _GPU_WORK else 0
    return [f"cuda:{index}" for index in range(gpus)]


def matmul_for(multiplications: int) -> Callable[..., FloatArray]:
    """Give `np.matmul`, or its like on a GPU, for the blocks of a job of this size."""
    if not (devices := gpus_worth_using(multiplications)):
        return np.matmul
    from facewright.similarity.gpu import matmul

    return partial(matmul, devices[0])


def cross_blocks(left: Embeddings, right: Embeddings, size: int = BLOCK) -> Iterator[Block]:
    """Cover every pair of a left row and a right row once."""
    matmul = matmul_for(len(left) * right.size)
    for rows in spans(0, len(left), size):
        for columns in spans(0, len(right), size):
            yield Block(rows, columns, matmul(left[rows], right[columns].T))


def triangle_blocks(embeddings: Embeddings, size: int = BLOCK) -> Iterator[Block]:
    """Cover every pair i < j once. Other entries of a block are minus infinity."""
    matmul = matmul_for(len(embeddings) * embeddings.size // 2)
    for rows in spans(0, len(embeddings), size):
        for columns in spans(rows.start, len(embeddings), size):
            scores = matmul(embeddings[rows], embeddings[columns].T)
            if rows == columns:
                for row in range(len(scores)):
                    scores[row, : row + 1] = -float("inf")
            yield Block(rows, columns, scores)
