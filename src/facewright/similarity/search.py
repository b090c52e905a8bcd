"""Exact searches by dot product, a block at a time."""

from typing import NamedTuple

import numpy as np

from facewright.arrays import FloatArray, IntArray
from facewright.similarity.blocks import BLOCK, cross_blocks, triangle_blocks


class Nearest(NamedTuple):
    """Each query's best gallery row. A score is minus infinity where there is no such row."""

    rows: IntArray
    scores: FloatArray
    runner_up_scores: FloatArray


class Pairs(NamedTuple):
    """Pairs of rows, with first < second, most alike first."""

    first: IntArray
    second: IntArray
    scores: FloatArray


def nearest(
    queries: FloatArray,
    gallery: FloatArray,
    *,
    rows: IntArray | None = None,
    skip: IntArray | None = None,
    size: int = BLOCK,
) -> Nearest:
    """Find each query's best gallery row, other than its row in `skip`.

    With `rows`, only those queries are searched for, and only a block of them is read at a time.
    """
    count = len(queries if rows is None else rows)
    found = np.zeros(count, np.int64)
    best, second = np.full((2, count), -np.inf, np.float32)
    for start in range(0, count, size):
        at = slice(start, start + size)
        block = queries[at if rows is None else rows[at]]
        for _, columns, scores in cross_blocks(block, gallery, size):
            if skip is not None:
                inside = np.flatnonzero((skip[at] >= columns.start) & (skip[at] < columns.stop))
                scores[inside, skip[at][inside] - columns.start] = -np.inf
            winners = np.arange(len(scores)), scores.argmax(axis=1)
            top = scores[winners]
            scores[winners] = -np.inf
            second[at] = np.max([second[at], scores.max(axis=1), np.minimum(top, best[at])], 0)
            found[at] = np.where(top > best[at], winners[1] + columns.start, found[at])
            best[at] = np.maximum(top, best[at])
    return Nearest(found, best, second)


def pairs_above(vectors: FloatArray, threshold: float, size: int = BLOCK) -> Pairs:
    """List the pairs of rows that score above a threshold."""
    parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    for rows, columns, block in triangle_blocks(vectors, size):
        down, across = np.nonzero(block > threshold)
        parts.append((down + rows.start, across + columns.start, block[down, across]))
    first, second, scores = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((second, first, -scores))
    return Pairs(first[order], second[order], scores[order])
