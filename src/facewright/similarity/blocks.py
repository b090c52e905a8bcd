"""All-pairs cosines, a block at a time, so that memory does not grow with the square."""

from collections.abc import Iterator
from typing import NamedTuple

from facewright.arrays import Embeddings, FloatArray

BLOCK = 2048


class Block(NamedTuple):
    """The cosines of some rows against some columns."""

    rows: slice
    columns: slice
    scores: FloatArray


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Cut a range into slices of at most `size`."""
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]


def cross_blocks(left: Embeddings, right: Embeddings, size: int = BLOCK) -> Iterator[Block]:
    """Cover every pair of a left row and a right row once."""
    for rows in spans(0, len(left), size):
        for columns in spans(0, len(right), size):
            yield Block(rows, columns, left[rows] @ right[columns].T)


def triangle_blocks(embeddings: Embeddings, size: int = BLOCK) -> Iterator[Block]:
    """Cover every pair i < j once. Other entries of a block are minus infinity."""
    for rows in spans(0, len(embeddings), size):
        for columns in spans(rows.start, len(embeddings), size):
            scores = embeddings[rows] @ embeddings[columns].T
            if rows == columns:
                for row in range(len(scores)):
                    scores[row, : row + 1] = -float("inf")
            yield Block(rows, columns, scores)
