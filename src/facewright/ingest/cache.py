"""Results kept between runs, so that only new inputs are worked on and a killed run resumes."""

import fcntl
import hashlib
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import PIL
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, IntArray
from facewright.device import models_device
from facewright.files import atomic, sha256

_PACKAGE = Path(__file__).parents[1]
_SHARED_CODE = ("models/*.py", "data/crops.py", "data/images.py", "similarity/vectors.py")
_SECONDS_BETWEEN_SAVES = 10
_SEGMENT_BYTES = 128 << 20
_MOST_SMALL_SEGMENTS = 4


def recipe_hash(module: Path, *settings: str) -> str:
    """Hash all that shapes the results of `module`, other than its input."""
    code = [module, *(file for part in _SHARED_CODE for file in sorted(_PACKAGE.glob(part)))]
    versions = [library.__version__ for library in (cv2, np, onnxruntime, PIL)]
    parts = [*settings, *map(sha256, code), *versions, models_device()]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def spans_of(where: BoolArray, size: int) -> list[IntArray]:
    """Cut the rows under a mask into chunks of work."""
    rows = np.flatnonzero(where)
    return [rows[at : at + size] for at in range(0, len(rows), size)]


class Cache:
    """Rows of results under string keys, in memory-mapped Arrow segments.

    A segment's name holds its recipe and its checksum. Whatever else is in the folder is deleted:
    the results of another recipe, a damaged segment, or one that was being written at a kill.
    """

    def __init__(self, folder: Path | None, recipe: str, keys: pa.ChunkedArray) -> None:
        self._folder, self._recipe, self._keys = folder, recipe, keys
        self._pending: list[pa.Table] = []
        self._saved_at = time.monotonic()
        self._segments = list(self._load().values())
        self._starts = np.cumsum([0, *map(len, self._segments)])
        stored = pa.chunked_array([segment["key"] for segment in self._segments], pa.string())
        self._places = pc.index_in(keys, stored).fill_null(-1).to_numpy()
        self.known = self._places >= 0
        """Marks the inputs whose result was there when the cache was opened."""

    def _name(self, content: pa.Buffer) -> str:
        return f"{self._recipe}-{content.size}-{zlib.crc32(content):08x}.arrow"

    def _load(self) -> dict[Path, pa.RecordBatch]:
        segments = {}
        for path in sorted(self._folder.iterdir()) if self._folder else []:
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name == self._name(content := _mapped(path)):
                segments[path] = pa.ipc.open_file(content).get_batch(0)
            else:
                path.unlink()
        return segments

    def get(self, inputs: IntArray) -> Iterator[tuple[IntArray, pa.Table]]:
        """Yield the known ones among `inputs` with their results, a segment at a time."""
        inputs = inputs[self.known[inputs]]
        places = self._places[inputs]
        owners = np.searchsorted(self._starts, places, side="right") - 1
        for owner in np.unique(owners):
            rows = self._segments[owner].take(places[owners == owner] - self._starts[owner])
            yield inputs[owners == owner], pa.Table.from_batches([rows.drop_columns("key")])

    def put(self, inputs: IntArray, results: pa.Table, keep: BoolArray | bool = True) -> None:
        """Remember the results of ascending `inputs`, where they have a key and `keep` says so."""
        if self._folder and np.any(keep):
            keys = self._keys[inputs[0] : inputs[-1] + 1].take(inputs - inputs[0])
            keep = keep & keys.is_valid().to_numpy()
            self._pending.append(results.append_column("key", keys).filter(keep))
            due = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES
            if due or sum(table.nbytes for table in self._pending) > _SEGMENT_BYTES:
                self.save()

    def save(self) -> None:
        """Write what is pending as a new segment."""
        self._write(self._pending)
        self._pending, self._saved_at = [], time.monotonic()

    def _write(self, tables: Iterable[pa.Table]) -> Path | None:
        tables = [table for table in tables if len(table)]
        if not (self._folder and tables):
            return None
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, tables[0].schema) as writer:
            writer.write_table(pa.concat_tables(tables).combine_chunks())
        content = sink.getvalue()
        path = self._folder / self._name(content)
        with atomic(path) as partial:
            partial.write_bytes(content)
        return path

    def tidy(self) -> None:
        """Forget the inputs that are gone, and join small segments."""
        segments = self._load()
        stored = pa.chunked_array([segment["key"] for segment in segments.values()], pa.string())
        ends = np.cumsum([len(segment) for segment in segments.values()], dtype=np.int64)
        masks = np.split(pc.is_in(stored, self._keys).to_numpy(), ends)[:-1]
        live = dict(zip(segments, masks, strict=True))
        small = {path for path, rows in segments.items() if rows.nbytes < _SEGMENT_BYTES / 2}
        stale = {path for path in segments if not live[path].all()}
        waiting = sorted(stale | small if len(small) > _MOST_SMALL_SEGMENTS else stale)
        while waiting:
            joined: dict[Path, pa.Table] = {}
            while waiting and sum(table.nbytes for table in joined.values()) < _SEGMENT_BYTES:
                path = waiting.pop()
                joined[path] = pa.Table.from_batches([segments[path].filter(live[path])])
            for path in joined.keys() - {self._write(joined.values())}:
                path.unlink()


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


@contextmanager
def open_cache(folder: Path | None, recipe: str, keys: pa.ChunkedArray) -> Iterator[Cache]:
    """Open the cache for the inputs with these keys. After success it holds no others.

    With no folder, nothing is known and nothing is kept.
    """
    if folder is None:
        yield Cache(None, recipe, keys)
        return
    folder.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cache = Cache(folder, recipe, keys)
        try:
            yield cache
        finally:
            cache.save()
        cache.tidy()
