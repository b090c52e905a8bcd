"""MXNet RecordIO as a source, as written by InsightFace, by im2rec or by an export."""

import hashlib
import math
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.recordio import parse_record, stored_records
from facewright.data.sheets import read_sheet
from facewright.errors import UserError
from facewright.progress import progress
from facewright.sources.cache import scan_changed, stamp
from facewright.sources.entries import entries, values
from facewright.sources.exports import LABELS, exported_labels
from facewright.sources.names import inner_path, is_litter, made_unique, stated_label

_RECORDS_PER_BATCH = 8192
_SCANNED = pa.schema(
    {
        "offset": pa.int64(),
        "size": pa.int64(),
        "key": pa.uint64(),
        "label": pa.string(),
        "sha256": pa.string(),
        "reason": pa.string(),
        "suffix": pa.string(),
    }
)
_NO_IMAGE = "no_image"


class _Scan(NamedTuple):
    records: pa.Table
    first_identity_key: float
    """From InsightFace's header. float32 may have rounded it, so it decides nothing sound."""


def rec_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.[rR][eE][cC]") if not is_litter(file.name))


def companions(rec: Path) -> tuple[Path, Path, Path]:
    """Name the files that may lie beside a `.rec`: its index, its list and its classes' labels."""
    return rec.with_suffix(".idx"), rec.with_suffix(".lst"), rec.with_name(LABELS)


def _rec_file(location: Path) -> Path:
    if not location.is_dir():
        return location
    found = rec_files(location)
    if location / "train.rec" in found:
        return location / "train.rec"
    if len(found) != 1:
        raise UserError(f"{location}: holds {len(found)} .rec files. Name one as the source.")
    return found[0]


@lru_cache(maxsize=4096)
def _class_name(label: float) -> str:
    if not math.isfinite(label):
        return ""
    return str(int(label)) if label.is_integer() else str(np.float32(label))


def _scan(rec: Path) -> _Scan:
    batches, rows, first_identity_key = [], list[tuple[object, ...]](), math.inf
    total, done = rec.stat().st_size, 0
    with rec.open("rb") as file, progress("Listing", total >> 20, "MiB") as advance:
        for offset, stored in stored_records(file):
            place = offset, len(stored)
            record = parse_record(stored)
            if record is None or not (record.payload or len(record.labels) > 1):
                rows.append((*place, None, "", "", "corrupt", ""))
            elif image := record.payload:
                digest, label = hashlib.sha256(image).hexdigest(), _class_name(record.labels[0])
                suffix = ".png" if image.startswith(b"\x89PNG") else ".jpg"
                rows.append((*place, record.key, label, digest, None, suffix))
            else:
                rows.append((*place, None, "", "", _NO_IMAGE, ""))
                if record.key == 0 and first_identity_key == math.inf:
                    first_identity_key = record.labels[0]
            if len(rows) == _RECORDS_PER_BATCH or sum(place) >= total:
                batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema=_SCANNED))
                advance((offset >> 20) - done)
                rows, done = [], offset >> 20
    return _Scan(pa.Table.from_batches(batches, _SCANNED), first_identity_key)


def _index(idx: Path) -> pa.Table:
    try:
        keys, offsets = np.array(idx.read_text("utf-8-sig").split(), np.uint64).reshape(-1, 2).T
    except (ValueError, OverflowError):
        raise UserError(
            f"{idx}: each line must be a key and an offset. "
            "Restore it, or move it away: the .rec can be read without it."
        ) from None
    return pa.table({"key": keys, "offset": offsets.astype(np.int64)})


def _keyed(scan: _Scan, idx: Path) -> pa.Table:
    """Give every record a key, and add those that the index names but the file has lost."""
    records = scan.records
    keys = records["key"]
    if pc.count_distinct(keys).as_py() < pc.count(keys).as_py():  # some writers leave them all 0
        keys = pa.array(np.arange(len(records), dtype=np.uint64))
    records = records.set_column(2, "key", keys)
    if not idx.exists():
        return records
    index = _index(idx)
    indexed = index["key"].take(pc.index_in(records["offset"], index["offset"]))
    records = records.set_column(2, "key", pc.coalesce(indexed, keys))
    lost = index.filter(pc.invert(pc.is_in(index["offset"], records["offset"])))
    for name, value in {"label": "", "sha256": "", "reason": "corrupt", "suffix": ""}.items():
        lost = lost.append_column(name, pa.repeat(value, len(lost)))
    return pa.concat_tables([records, lost], promote_options="default")


def _listed(lst: Path) -> dict[int, tuple[str, str]]:
    """Read im2rec's list, of key, labels and path, as each key's class and path."""
    table = read_sheet(lst).table if lst.exists() and lst.stat().st_size else pa.table({})
    if table.num_columns < 3:
        return {}
    rows = values(table, *table.column_names[:2], table.column_names[-1])
    return {
        int(key): (stated_label(label), inner_path(path))
        for key, label, path in rows
        if key and key.isdecimal() and label and path
    }


def _list(rec: Path, idx: Path, lst: Path, names: Path) -> pa.Table:
    scan = _scan(rec)
    records = _keyed(scan, idx)
    listed, named = _listed(lst), exported_labels(names, "class")
    kept, paths, labels = [], [], []
    for key, number, reason, suffix, offset in values(
        records, "key", "label", "reason", "suffix", "offset"
    ):
        no_image = reason == _NO_IMAGE or (reason and (key or 0) >= scan.first_identity_key)
        kept.append(not no_image)
        if no_image:
            continue
        listed_number, path = listed.get(key, ("", ""))
        if reason:
            number = listed_number
            path = path or (f"byte-{offset}" if key is None else f"record-{key}")
        elif not path or listed_number != number:  # the list is of other records
            path = f"{number}/{key}{suffix}".lstrip("/")
        paths.append(path)
        labels.append(named.get(number, number))
    records = records.filter(pa.array(kept, pa.bool_()))
    found = {name: records[name] for name in ("sha256", "reason", "offset", "size")}
    return entries("recordio", path=made_unique(paths), label=labels, **found).sort_by("path")


def list_records(location: Path, cache: Path | None) -> pa.Table:
    """List the images of a `.rec`, sorted by path. Each one's own label counts, never a range."""
    rec = _rec_file(location)
    files = rec, *companions(rec)
    stamps = " ".join(stamp(file.stat()) if file.exists() else "" for file in files)
    return scan_changed({rec.name: stamps}, lambda _: _list(*files), cache, "record cache")


def read_records(location: Path, rows: pa.Table) -> Iterator[bytes | None]:
    with _rec_file(location).open("rb", buffering=0) as file:
        for offset, size in values(rows, "offset", "size"):
            record = parse_record(os.pread(file.fileno(), size, offset))
            yield record.payload if record else None
