"""The FaceSet: a Parquet manifest with a row per input, and aligned crops in Arrow shards."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import CROP_SIZE, BoolArray, Crops, IntArray
from facewright.data.crops import decode_crop
from facewright.data.tables import read_table, sort_table, write_table
from facewright.files import atomic

_KIND, _VERSION = "faceset", 1
_MANIFEST = "manifest.parquet"
_SHARD_SCHEMA = pa.schema({"face_id": pa.int64(), "crop": pa.large_binary()})
_CROPS_PER_BATCH = 1024


def _shard_path(root: Path, shard: int) -> Path:
    return root / "shards" / f"{shard:05d}.arrow"


def write_faceset(root: Path, batches: Iterable[pa.Table], shards: int) -> "FaceSet":
    """Store inputs as a FaceSet in the new folder `root`.

    Each batch has `face_id`, `identity_id`, `crop` (encoded; null for a dropped input) and
    `reason` (null unless dropped), and any other columns for the manifest. A face goes to shard
    `identity_id % shards`. The bytes written do not depend on how the rows were batched.
    """
    with atomic(root) as partial, ExitStack() as files:
        (partial / "shards").mkdir(parents=True)
        writers = [
            _ShardWriter(
                files.enter_context(pa.ipc.new_file(_shard_path(partial, shard), _SHARD_SCHEMA))
            )
            for shard in range(shards)
        ]

        def store(batch: pa.Table) -> pa.Table:
            shard_of = batch["identity_id"].to_numpy() % shards
            has_crop = batch["reason"].is_null().to_numpy()
            crops = batch.select(_SHARD_SCHEMA.names).cast(_SHARD_SCHEMA)
            for shard in np.unique(shard_of[has_crop]):
                writers[shard].add(crops.filter(has_crop & (shard_of == shard)))
            return batch.drop_columns("crop").append_column("shard", pa.array(shard_of, pa.int32()))

        # Arrow copies and writes without the GIL, so one batch is stored while the next is made.
        with ThreadPoolExecutor(1) as pool:
            stored: list[Future[pa.Table]] = []
            for batch in batches:
                if stored:
                    stored[-1].result()
                stored.append(pool.submit(store, batch))
        manifests = [future.result() for future in stored]
        for writer in writers:
            writer.flush(keep_below=1)
        # The sort is stable, so a shard's faces keep the order in which they were written.
        manifest = sort_table(pa.concat_tables(manifests), "shard")
        write_table(partial / _MANIFEST, manifest, _KIND, _VERSION, shards=shards)
    return FaceSet.open(root)


def replace_faces(faces: "FaceSet", positions: IntArray, new: pa.Table) -> None:
    """Give stored faces the `crop` and the other columns of `new`. Open the set again afterwards.

    A column that the manifest lacks is added. Only the shards of these faces are rewritten, and one
    by one, so the folder must be one that nobody else can see yet.
    """
    store, rows, manifest = faces.store, faces.rows[positions], faces.manifest
    shards = np.searchsorted(store.starts, rows, side="right") - 1
    for shard in np.unique(shards).tolist():
        path, here = _shard_path(store.root, shard), shards == shard
        old = pa.ipc.open_file(pa.memory_map(str(path)))
        batches, offsets = np.divmod(rows[here] - store.starts[shard], _CROPS_PER_BATCH)
        crops = new["crop"].filter(here)
        with atomic(path) as partial, pa.ipc.new_file(partial, _SHARD_SCHEMA) as file:
            for at in range(old.num_record_batches):
                ids, stored = old.get_batch(at).columns
                stored = _put(stored, offsets[batches == at], crops.filter(batches == at))
                file.write_batch(pa.record_batch([ids, stored], schema=_SHARD_SCHEMA))
    inputs = np.flatnonzero(manifest["reason"].is_null())[rows]
    columns = dict(zip(manifest.column_names, manifest.columns, strict=True))
    for field in new.drop_columns("crop").schema:
        before = columns.get(field.name, pa.nulls(len(manifest), field.type))
        columns[field.name] = _put(before, inputs, new[field.name])
    write_table(
        store.root / _MANIFEST, pa.table(columns), _KIND, _VERSION, shards=len(store.starts)
    )


def _put(column: pa.Array | pa.ChunkedArray, places: IntArray, values: pa.ChunkedArray) -> pa.Array:
    sources = np.arange(len(column))
    sources[places] = len(column) + np.arange(len(places))
    both = [*pa.table([column], ["old"])["old"].chunks, *values.cast(column.type).chunks]
    return pa.concat_arrays(both).take(sources)


class _ShardWriter:
    """Appends crops in record batches of one size, so that a row's batch is a division away."""

    def __init__(self, file: pa.ipc.RecordBatchFileWriter) -> None:
        self._file = file
        self._pending = _SHARD_SCHEMA.empty_table()

    def add(self, crops: pa.Table) -> None:
        self._pending = pa.concat_tables([self._pending, crops])
        self.flush(keep_below=_CROPS_PER_BATCH)

    def flush(self, keep_below: int) -> None:
        while len(self._pending) >= keep_below:
            # A fresh copy: a slice's padding would hold its neighbours' bytes.
            columns = [
                pa.concat_arrays(of.chunks) for of in self._pending[:_CROPS_PER_BATCH].columns
            ]
            self._file.write_batch(pa.record_batch(columns, schema=_SHARD_SCHEMA))
            self._pending = self._pending[_CROPS_PER_BATCH:]


@dataclass(frozen=True, eq=False)
class CropStore:
    """The memory-mapped shards of a FaceSet. Small enough to send to a worker process."""

    root: Path
    starts: IntArray
    """The first row of each shard."""

    def __reduce__(self) -> tuple[Any, ...]:
        return CropStore, (self.root, self.starts)

    @cached_property
    def _readers(self) -> dict[int, pa.ipc.RecordBatchFileReader]:
        return {}

    def encoded(self, rows: IntArray) -> list[bytes]:
        """Read the stored bytes of these rows of the whole FaceSet."""
        shards = np.searchsorted(self.starts, rows, side="right") - 1
        batches, offsets = np.divmod(rows - self.starts[shards], _CROPS_PER_BATCH)
        for shard in set(shards.tolist()) - self._readers.keys():
            file = pa.memory_map(str(_shard_path(self.root, shard)))
            self._readers[shard] = pa.ipc.open_file(file)
        places = list(zip(shards.tolist(), batches.tolist(), strict=True))
        columns = {(s, b): self._readers[s].get_batch(b)["crop"] for s, b in set(places)}
        return [columns[at][i].as_py() for at, i in zip(places, offsets.tolist(), strict=True)]

    def crops(self, rows: IntArray) -> Crops:
        """Decode these rows of the whole FaceSet."""
        crops = np.empty((len(rows), CROP_SIZE, CROP_SIZE, 3), np.uint8)
        for index, encoded in enumerate(self.encoded(rows)):
            crops[index] = decode_crop(encoded)
        return crops


@dataclass(frozen=True, eq=False)
class FaceSet:
    """Aligned faces with their identities: all those in a stored set, or a selection of them.

    Methods take positions from 0 to `len(self)`. A selection shares the stored pixels.
    """

    manifest: pa.Table
    """Every input of the stored set, dropped ones included."""
    store: CropStore
    rows: IntArray
    """Each face's place among the faces of the stored set."""
    identities: IntArray

    @classmethod
    def open(cls, root: Path) -> Self:
        """Open every face that has a crop."""
        manifest, facts = read_table(root / _MANIFEST, _KIND, _VERSION)
        faces = manifest.select(["shard", "identity_id"]).filter(manifest["reason"].is_null())
        starts = np.searchsorted(faces["shard"].to_numpy(), np.arange(facts["shards"]))
        store = CropStore(root.resolve(), starts)
        return cls(manifest, store, np.arange(len(faces)), faces["identity_id"].to_numpy())

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, which: IntArray | BoolArray) -> Self:
        """Keep the faces at these positions, or under this mask."""
        return replace(self, rows=self.rows[which], identities=self.identities[which])

    def relabel(self, identities: IntArray) -> Self:
        """Give each face another identity, as cleaning does."""
        if identities.shape != self.rows.shape:
            raise ValueError(f"expected {len(self)} identities, got shape {identities.shape}")
        return replace(self, identities=identities)

    def column(self, name: str) -> pa.ChunkedArray:
        """Give a manifest column, with a value per face."""
        return self.manifest[name].filter(self.manifest["reason"].is_null()).take(self.rows)

    def encoded(self, positions: IntArray) -> list[bytes]:
        """Read crops as they are stored."""
        return self.store.encoded(self.rows[positions])

    def crops(self, positions: IntArray) -> Crops:
        """Decode crops."""
        return self.store.crops(self.rows[positions])

    def dropped(self) -> dict[str, int]:
        """Count the inputs that gave no face, by reason."""
        counts = pc.value_counts(self.manifest["reason"].drop_null()).to_pylist()
        return dict(sorted((entry["values"], entry["counts"]) for entry in counts))
