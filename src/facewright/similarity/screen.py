"""A screen that rules out most pairs of a search, and never one that float32 would keep.

The gallery's mean m is taken out first, so that a narrow cone gets all 8 bits. A query is then
x = r p + e and a gallery row y = m + s q + f, with int8 codes p and q, a step r per query, a step s
per block of the gallery, and rounding errors e and f. Multiplying out, and by Cauchy-Schwarz,

    x.y  =  x.m + r s p.q + e.(s q) + x.f  <=  x.m + r s p.q + |e| |s q| + |x| |f|.

p.q is exact in int32, and the lengths are measured, so nothing is assumed about the vectors.

Where the threshold is high, only the first dimensions are multiplied, and the others are bounded
by the product of their lengths. A CPU without int8 products uses just that, with p and q unrounded.

Float32 adds errors of its own. With d dimensions, in units of 2^-24 |x| (|m| + |y - m|) and in any
order of summation, they are at most d each for x.y, x.m and an unrounded p.q, 4 for centring and
scaling, and 4 (d + 2) for the lengths (as |e| <= |x|, |f| <= |y - m| and |s q| <= 2 |y - m|). The
margin allows 8 (d + 2), and the smallest normal number for each operation that might underflow.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from facewright.arrays import BoolArray, FloatArray, IntArray
from facewright.similarity.blocks import spans

_Doubles = NDArray[np.float64]
_FLOAT32, _INT32 = np.finfo(np.float32), np.iinfo(np.int32)
_LARGEST_CODE = 127
# A pair scored alone costs about as much as this many in a matrix product.
_COST_ALONE = 100
_ROWS_IN_CACHE = 256
_DIMENSIONS_STEP = 32
# Of the queries, in one block. Beyond this, rescoring costs more than fewer dimensions save.
_MOST_SURVIVING = 0.06


class Survivors(NamedTuple):
    """Float32 scores of some queries against some gallery rows. Minus infinity where ruled out."""

    rows: IntArray
    columns: slice
    scores: FloatArray


@cache
def has_int8_products() -> bool:
    """Say whether torch multiplies int8 in hardware here. Its fallback is slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


@contextmanager
def _torch_threads_as_pool() -> Iterator[ThreadPoolExecutor]:
    """Give each thread a whole block. Torch's own spin for each other, and stall on a busy CPU."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def _lengths(vectors: FloatArray) -> _Doubles:
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors), dtype=np.float64))


class _Codes(NamedTuple):
    """Vectors as whole numbers of steps, with their lengths and those of their rounding errors."""

    codes: torch.Tensor
    steps: _Doubles
    lengths: _Doubles
    errors: _Doubles
    tails: _Doubles
    """The lengths of the dimensions that were left out."""

    @classmethod
    def of(cls, vectors: FloatArray, dims: int, axis: int | None) -> Self:
        """Round the first `dims` with a step per row (`axis` 1) or one for all (None)."""
        vectors, tails = vectors[:, :dims], _lengths(vectors[:, dims:])
        if not has_int8_products():
            return cls(torch.tensor(vectors), np.ones(1), _lengths(vectors), np.zeros(1), tails)
        largest = np.abs(vectors).max(axis, keepdims=True)
        steps = np.maximum(largest / _LARGEST_CODE, _FLOAT32.tiny)
        scaled = vectors / steps
        whole = np.rint(scaled)
        steps = steps.ravel().astype(np.float64)
        codes = torch.from_numpy(whole.astype(np.int8))
        return cls(codes, steps, steps * _lengths(scaled), steps * _lengths(scaled - whole), tails)


class Screen:
    """The first `dims` dimensions of a gallery, in int8 where the CPU multiplies that."""

    def __init__(self, gallery: FloatArray, size: int, dims: int) -> None:
        self._gallery, self._size, self._dims = gallery, size, dims
        self._mean = gallery.mean(axis=0)
        # One per thread, and reused: fresh pages for a block take longer than its products do.
        kind = torch.int32 if has_int8_products() else torch.float32
        self._buffers = [torch.empty(0, dtype=kind) for _ in range(torch.get_num_threads())]
        self._blocks = [
            (columns, _Codes.of(gallery[columns] - self._mean, dims, None))
            for columns in spans(0, len(gallery), size)
        ]

    def above(self, queries: FloatArray, floors: FloatArray, start: int = 0) -> Iterator[Survivors]:
        """Cover every pair that scores above its query's floor, from the block of row `start` on.

        The caller may raise `floors` in place between blocks.
        """
        left, offsets = _Codes.of(queries, self._dims, 1), np.vecdot(queries, self._mean)

        def sift(block: tuple[slice, _Codes], products: torch.Tensor) -> list[Survivors]:
            columns, right = block
            products.resize_(len(queries), len(right.codes))
            limits = (floors - (offsets + self._margins(left, right))) / (left.steps * right.steps)
            # `fmax` turns a limit that is not a number into one that rules out nothing.
            if products.dtype == torch.int32:
                torch._int_mm(left.codes, right.codes.T, out=products)
                limits = np.floor(np.fmax(limits, _INT32.min).clip(max=_INT32.max)).astype(np.int32)
            else:
                np.matmul(left.codes.numpy(), right.codes.numpy().T, out=products.numpy())
                limits = np.fmax(limits, -np.inf)
            live = np.flatnonzero(~(products.amax(dim=1).numpy() <= limits))
            survivors = []
            for rows in (live[at] for at in spans(0, len(live), _ROWS_IN_CACHE)):
                passed = products.numpy()[rows] > limits[rows, None]
                scores = _rescore(queries[rows], self._gallery[columns], passed)
                survivors.append(Survivors(rows, columns, scores))
            return survivors

        with _torch_threads_as_pool() as pool:
            for wave in spans(start // self._size, len(self._blocks), len(self._buffers)):
                # A wave ends before the caller sees it, so that timing cannot change its floors.
                for survivors in list(pool.map(sift, self._blocks[wave], self._buffers)):
                    yield from survivors

    def _margins(self, left: _Codes, right: _Codes) -> _Doubles:
        """Give, per query, the most by which a float32 score can exceed its estimate."""
        length, error, tail = right.lengths.max(), right.errors.max(), right.tails.max()
        reach, whole = length + tail, left.lengths + left.tails
        reach += np.linalg.norm(self._mean.astype(np.float64))
        rounding = 4 * (len(self._mean) + 2) * (_FLOAT32.eps * whole * reach + _FLOAT32.tiny)
        coding = left.errors * (length + error) + left.lengths * error
        return np.asarray(coding + left.tails * tail + rounding)


def dimensions_needed(queries: FloatArray, gallery: FloatArray, floor: float) -> int:
    """Find, on one block of each, how few dimensions rule out nearly every pair under `floor`."""
    floors, dims = np.full(len(queries), floor, np.float32), int(gallery.shape[1])
    while dims >= 2 * _DIMENSIONS_STEP:  # with a single one, torch's int8 product is wrong
        survivors = Screen(gallery, len(gallery), dims - _DIMENSIONS_STEP).above(queries, floors)
        if sum(len(of.rows) for of in survivors) > _MOST_SURVIVING * len(queries):
            break
        dims -= _DIMENSIONS_STEP
    return dims


def _rescore(left: FloatArray, right: FloatArray, passed: BoolArray) -> FloatArray:
    """Score the pairs that passed, or all of them where so many did that it is quicker."""
    if np.count_nonzero(passed) * _COST_ALONE > passed.size:
        return left @ right.T
    scores = np.full(passed.shape, -np.inf, np.float32)
    down, across = np.divmod(np.flatnonzero(passed), len(right))
    for at in spans(0, len(down), _ROWS_IN_CACHE):
        scores[down[at], across[at]] = np.vecdot(left[down[at]], right[across[at]])
    return scores
