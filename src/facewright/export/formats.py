"""The layouts that training code reads. Each writer consumes every batch that it is given."""

import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from itertools import islice
from math import ceil
from pathlib import Path, PurePosixPath

import numpy as np

from facewright.arrays import CROP_SIZE
from facewright.data.recordio import RecordWriter
from facewright.errors import UserError
from facewright.export.samples import Batch, Samples

_FACES_PER_SHARD = 10_000
# RecordIO's labels are float32, which holds every whole number only up to this.
_EXACT_IN_FLOAT32 = 2**24


def write_folders(out: Path, samples: Samples, batches: Iterable[Batch]) -> None:
    """Write a folder of crops for each identity."""
    for folder in samples.folders.to_pylist():
        (out / folder).mkdir()
    for batch in batches:
        for path, crop in zip(batch.index["path"].to_pylist(), batch.crops, strict=True):
            (out / path).write_bytes(crop)


def _members(batches: Iterable[Batch]) -> Iterator[dict[str, bytes]]:
    for batch in batches:
        attributes = batch.attributes.to_pylist() or [{}] * len(batch.keys)
        rows = zip(batch.keys, batch.crops, batch.index.to_pylist(), attributes, strict=True)
        for key, crop, facts, more in rows:
            yield {
                key + PurePosixPath(facts["path"]).suffix: crop,
                f"{key}.cls": str(facts["class"]).encode(),
                f"{key}.json": json.dumps(more | facts, sort_keys=True).encode(),
            }


def write_shards(out: Path, samples: Samples, batches: Iterable[Batch]) -> None:
    """Write WebDataset shards of equal size, so that no rank runs out of faces before another."""
    members, shards = _members(batches), ceil(len(samples) / _FACES_PER_SHARD)
    for shard in range(shards):
        with tarfile.open(out / f"shard-{shard:06d}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for sample in islice(members, len(range(shard, len(samples), shards))):
                for name, content in sample.items():
                    entry = tarfile.TarInfo(name)  # with no owner and no time
                    entry.size = len(content)
                    tar.addfile(entry, io.BytesIO(content))


def write_records(out: Path, samples: Samples, batches: Iterable[Batch]) -> None:
    """Write InsightFace's RecordIO, from batches in the order of their classes.

    Key 0 holds the range of the identity records, and each of those the range of its faces.
    Where float32 would round these ranges, arcface_torch would lose faces or read past the last.
    They are then left out, as `im2rec` does, and it reads every key instead.
    """
    people, after_faces = len(samples.labels), len(samples) + 1
    if people > _EXACT_IN_FLOAT32:
        raise UserError(
            f"RecordIO cannot tell {people:,} classes apart, as its labels are float32. "
            "Use --format webdataset."
        )
    has_ranges = after_faces + people <= _EXACT_IN_FLOAT32
    with (
        RecordWriter(out / "train.rec", out / "train.idx") as records,
        (out / "train.lst").open("w", encoding="utf-8") as listing,
    ):
        if has_ranges:
            records.write(0, [after_faces, after_faces + people], b"")
        key = int(has_ranges)
        for batch in batches:
            columns = (batch.index[name].to_pylist() for name in ("class", "path"))
            for number, path, crop in zip(*columns, batch.crops, strict=True):
                records.write(key, [number], crop)
                listing.write(f"{key}\t{number}\t{path}\n")
                key += 1
        if has_ranges:
            bounds = np.cumsum([1, *samples.sizes]).tolist()
            for number in range(people):
                records.write(after_faces + number, bounds[number : number + 2], b"")
    (out / "property").write_text(f"{people},{CROP_SIZE},{CROP_SIZE}")
