"""Exact searches by dot product, a block at a time."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from facewright.arrays import FloatArray, IntArray
from facewright.similarity.blocks import (
    BLOCK,
    cross_blocks,
    gpus_worth_using,
    spans,
    triangle_blocks,
)

if TYPE_CHECKING:
    from facewright.similarity.screen import Screen

# With fewer multiplications than this, importing torch takes longer than the screen saves.
_SCREENED_WORK = 2e11
# With fewer rows than this on either side, so does rounding the other side to int8.
_SCREENED_ROWS = 8192
_SAMPLE = 512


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


def _screen(
    gallery: FloatArray, queries: int, sample: FloatArray, floor: float, size: int
) -> "Screen | None":
    """Prepare a screen for so many queries like `sample`, if it will save time."""
    if queries * gallery.size < _SCREENED_WORK or min(queries, len(gallery)) < _SCREENED_ROWS:
        return None
    from facewright.similarity.screen import Screen, dimensions_needed, has_int8_products

    dims = dimensions_needed(sample, gallery[-size:], floor)
    return Screen(gallery, size, dims) if has_int8_products() or dims < gallery.shape[1] else None


def nearest(
    queries: FloatArray,
    gallery: FloatArray,
    *,
    rows: IntArray | None = None,
    skip: IntArray | None = None,
    above: float = -np.inf,
    size: int = BLOCK,
    advance: Callable[[int], None] = lambda _: None,
) -> Nearest:
    """Find each query's best gallery row, other than its row in `skip`.

    With `rows`, only those queries are searched for, and only a block of them is read at a time.
    Rows that do not score `above` a threshold count as absent, which makes a large search quicker.
    """
    count = len(queries if rows is None else rows)
    if devices := gpus_worth_using(count * gallery.size):
        from facewright.similarity import gpu

        wanted = np.arange(count) if rows is None else rows
        return _absent_unless(above, *gpu.nearest(devices, queries, gallery, wanted, skip, advance))
    found = np.zeros(count, np.int64)
    best, second = np.full((2, count), above, np.float32)
    sample = queries[:_SAMPLE] if rows is None else queries[rows[:_SAMPLE]]
    screen = _screen(gallery, count, sample, above, size)
    for span in spans(0, count, size):
        block = queries[span if rows is None else rows[span]]
        # What does not beat a query's runner-up so far changes nothing.
        blocks = screen.above(block, second[span]) if screen else cross_blocks(block, gallery, size)
        for some, columns, scores in blocks:
            at = np.arange(span.start, span.stop)[some]
            if skip is not None:
                inside = np.flatnonzero((skip[at] >= columns.start) & (skip[at] < columns.stop))
                scores[inside, skip[at][inside] - columns.start] = -np.inf
            winners = np.arange(len(scores)), scores.argmax(axis=1)
            top = scores[winners]
            scores[winners] = -np.inf
            second[at] = np.max([second[at], scores.max(axis=1), np.minimum(top, best[at])], 0)
            found[at] = np.where(top > best[at], winners[1] + columns.start, found[at])
            best[at] = np.maximum(top, best[at])
        advance(len(block))
    return _absent_unless(above, found, best, second)


def _absent_unless(above: float, found: IntArray, best: FloatArray, second: FloatArray) -> Nearest:
    found[best <= above] = 0
    best[best <= above], second[second <= above] = -np.inf, -np.inf
    return Nearest(found, best, second)


def _triangle(
    vectors: FloatArray, threshold: float, size: int
) -> Iterator[tuple[IntArray, slice, FloatArray]]:
    """Give rows, columns and their scores, in which every pair above the threshold occurs."""
    screen = _screen(vectors, len(vectors) // 2, vectors[:_SAMPLE], threshold, size)
    if screen is None:
        for rows, columns, scores in triangle_blocks(vectors, size):
            yield np.arange(rows.start, rows.stop), columns, scores
        return
    for rows in spans(0, len(vectors), size):
        floors = np.full(rows.stop - rows.start, threshold, np.float32)
        for some, columns, scores in screen.above(vectors[rows], floors, rows.start):
            yield some + rows.start, columns, scores


def _unordered_pairs(
    vectors: FloatArray, threshold: float, size: int
) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    if devices := gpus_worth_using(len(vectors) * vectors.size // 2):
        from facewright.similarity import gpu

        yield from gpu.pairs_above(devices, vectors, threshold)
        return
    for rows, columns, block in _triangle(vectors, threshold, size):
        # Several times quicker than `nonzero` in two dimensions.
        down, across = np.divmod(np.flatnonzero(block > threshold), block.shape[1])
        first, second = rows[down], across + columns.start
        upper = first < second
        yield first[upper], second[upper], block[down, across][upper]


def pairs_above(vectors: FloatArray, threshold: float, size: int = BLOCK) -> Pairs:
    """List the pairs of rows that score above a threshold."""
    none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
    parts = [none, *_unordered_pairs(vectors, threshold, size)]
    first, second, scores = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((second, first, -scores))
    return Pairs(first[order], second[order], scores[order])
