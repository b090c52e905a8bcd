"""Columns read a batch at a time, so that only a few bytes a row stay in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.util import hash_array

from facewright.arrays import BoolArray, IntArray

BATCH_ROWS = 1 << 17


def batches(file: Path, columns: list[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Yield each batch with the position of its first row."""
    start = 0
    with pq.ParquetFile(file, pre_buffer=False) as reader:
        for batch in reader.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
            yield start, batch
            start += len(batch)


def chunks(file: Path, column: str, rows: BoolArray | None = None) -> Iterator[pa.Array]:
    """Yield one column in pieces: all of it, or the rows under a mask."""
    for start, batch in batches(file, [column]):
        values = batch[column]
        yield values if rows is None else values.filter(rows[start : start + len(values)])


def gather(pieces: Iterable[np.ndarray], count: int, dtype: type) -> np.ndarray:
    """Join pieces with `count` values in all, without holding them twice."""
    whole: np.ndarray = np.empty(count, dtype)
    start = 0
    for piece in pieces:
        whole[start : start + len(piece)] = piece
        start += len(piece)
    return whole


def mask(flags: pa.Array) -> BoolArray:
    return np.asarray(flags.fill_null(False))


def hashed(texts: pa.Array) -> IntArray:
    """Hash strings to 64 bits. Among 42 million, a false repeat has one chance in 20,000."""
    return np.asarray(hash_array(np.asarray(texts.fill_null("")), categorize=False)).view(np.int64)
