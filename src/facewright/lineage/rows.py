"""A few rows of a large Parquet file, found and read without decoding the rest."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facewright.arrays import IntArray
from facewright.errors import UserError


def _array(values: IntArray) -> pa.Array:
    # pa.array and to_numpy import pandas, which takes longer than a whole query.
    whole = np.ascontiguousarray(values, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(whole), [None, pa.py_buffer(whole)])


def _texts(values: Collection[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def _places(mask: pa.ChunkedArray) -> IntArray:
    found = pc.indices_nonzero(mask)
    return np.from_dlpack(found).astype(np.int64) if len(found) else np.empty(0, np.int64)


class Rows:
    def __init__(self, path: Path) -> None:
        try:
            self._file = pq.ParquetFile(path, pre_buffer=False)
        except pa.ArrowInvalid as error:
            raise UserError(f"{path}: damaged. `facewright verify` says more.") from error
        metadata = self._file.metadata
        self._groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        self._starts = np.cumsum([0, *(group.num_rows for group in self._groups)])
        self._columns = {metadata.schema.column(at).path: at for at in range(metadata.num_columns)}

    def _read(self, groups: Sequence[int], columns: Sequence[str]) -> pa.Table:
        return self._file.read_row_groups(groups, columns, use_threads=False)

    def _scan(
        self, column: str, test: Callable[[pa.ChunkedArray], Any], groups: Sequence[int]
    ) -> IntArray:
        # Group by group, the memory is used again. A whole column takes three times as long.
        found = (self._starts[at] + _places(test(self._read([at], [column])[0])) for at in groups)
        return np.concatenate([np.empty(0, np.int64), *found])

    def _statistics(self, column: str) -> list[Any]:
        return [group.column(self._columns[column]).statistics for group in self._groups]

    def _may_hold(self, column: str, values: Collection[Any]) -> list[int]:
        """Give the groups whose range takes in one of these values."""
        return [
            at
            for at, of in enumerate(self._statistics(column))
            if not (of and of.has_min_max) or any(of.min <= value <= of.max for value in values)
        ]

    def with_ids(self, column: str, ids: Collection[int], shards: int = 0) -> IntArray:
        """Give the rows whose integer is one of these. With `shards`, it decides their `shard`."""
        wanted = _array(np.array(list(ids)))
        test, against = (pc.equal, wanted[0]) if len(ids) == 1 else (pc.is_in, wanted)
        groups: Sequence[int] = range(len(self._groups))
        if shards:
            groups = self._may_hold("shard", {each % shards for each in ids})
        return self._scan(column, lambda values: test(values, against), groups)

    def with_texts(self, column: str, texts: Collection[str]) -> IntArray:
        """Give the rows that hold one of these."""
        wanted = _texts(texts)
        return self._scan(column, lambda x: pc.is_in(x, wanted), self._may_hold(column, texts))

    def nulls(self, column: str, rows: IntArray, numbers: IntArray) -> dict[int, int]:
        """Number the null rows from 0. Give those among these rows, or with these numbers."""
        before = np.cumsum([0, *(of.null_count if of else 0 for of in self._statistics(column))])
        near = (
            np.searchsorted(self._starts, rows, "right"),
            np.searchsorted(before, numbers, "right"),
        )
        numbered: dict[int, int] = {}
        for group in set((np.concatenate(near) - 1).tolist()):
            found = self._scan(column, pc.is_null, [group])
            places = before[group] + np.arange(len(found))
            wanted = np.isin(found, rows) | np.isin(places, numbers)
            numbered |= dict(zip(found[wanted].tolist(), places[wanted].tolist(), strict=True))
        return numbered

    def take(self, rows: IntArray, columns: Sequence[str]) -> list[dict[str, Any]]:
        if not len(rows):
            return []
        group_of = np.searchsorted(self._starts, rows, side="right") - 1
        groups, place = np.unique(group_of, return_inverse=True)
        starts = np.cumsum([0, *np.diff(self._starts)[groups]])
        within = rows - self._starts[group_of] + starts[place]
        return list(self._read(groups.tolist(), columns).take(_array(within)).to_pylist())
