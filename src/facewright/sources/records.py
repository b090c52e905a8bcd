"""MXNet RecordIO as a source, as written by InsightFace, by im2rec or by an export."""

import hashlib
import math
import os
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.recordio import parse_record, stored_records
from facewright.data.sheets import read_sheet
from facewright.data.suffixes import image_suffix
from facewright.data.tables import sort_table
from facewright.errors import UserError
from facewright.progress import progress
from facewright.sources.cache import scan_changed, stamp
from facewright.sources.entries import entries, tabulated, values
from facewright.sources.exports import LABELS, exported_labels
from facewright.sources.names import inner_path, is_litter, made_unique, stated_label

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
_LISTED = pa.schema({"key": pa.uint64(), "label": pa.string(), "path": pa.string()})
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
    headers: list[float] = []

    def rows() -> Iterator[tuple[object, ...]]:
        total, done = rec.stat().st_size >> 20, 0
        with rec.open("rb") as file, progress("Listing", total, "MiB") as advance:
            for offset, stored in stored_records(file):
                record, size = parse_record(stored), len(stored)
                if record is None or not (record.payload or len(record.labels) > 1):
                    yield offset, size, None, "", "", "corrupt", ""
                elif image := record.payload:
                    digest, label = hashlib.sha256(image).hexdigest(), _class_name(record.labels[0])
                    yield offset, size, record.key, label, digest, None, image_suffix(image)
                else:
                    yield offset, size, None, "", "", _NO_IMAGE, ""
                    if record.key == 0 and not headers:
                        headers.append(record.labels[0])
                if (offset >> 20) > done + 32:
                    advance((offset >> 20) - done)
                    done = offset >> 20

    return _Scan(tabulated(rows(), _SCANNED), min(headers, default=math.inf))


def _index(idx: Path) -> pa.Table:
    try:
        with warnings.catch_warnings(action="ignore"):  # that the file is empty
            keys, offsets = np.loadtxt(idx, np.uint64, encoding="utf-8-sig").reshape(-1, 2).T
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


def _listed(lst: Path) -> pa.Table:
    """Read im2rec's list, of key, labels and path."""
    table = read_sheet(lst).table if lst.exists() and lst.stat().st_size else pa.table({})
    if table.num_columns < 3:
        return _LISTED.empty_table()
    rows = (
        (int(key), stated_label(label), inner_path(path))
        for key, label, path in values(table, *table.column_names[:2], table.column_names[-1])
        if key and key.isdecimal() and int(key) < 2**64 and label and path
    )
    return tabulated(rows, _LISTED)


def _images(rec: Path, idx: Path) -> pa.Table:
    """Leave out the header and the identity records, damaged or not."""
    scan = _scan(rec)
    records = _keyed(scan, idx)
    late = records["key"].fill_null(0).to_numpy() >= scan.first_identity_key
    no_image = pc.equal(records["reason"], _NO_IMAGE).fill_null(False)
    return records.filter(pc.invert(pc.or_(no_image, pc.and_(records["reason"].is_valid(), late))))


def _text(*parts: str | pa.ChunkedArray) -> pa.ChunkedArray:
    texts = (part if isinstance(part, str) else part.cast(pa.string()) for part in parts)
    return pc.binary_join_element_wise(*texts, "")


def _named(records: pa.Table, lst: Path, names: Path) -> pa.Table:
    """Give each record its path and label."""
    keys, damaged, listed = records["key"], records["reason"].is_valid(), _listed(lst)
    listed = listed.take(pc.index_in(keys, listed["key"]))
    numbers = pc.if_else(damaged, listed["label"].fill_null(""), records["label"])
    paths = pc.coalesce(
        # Under another label, the list is of other records.
        pc.if_else(pc.equal(listed["label"], numbers), listed["path"], None),
        pc.if_else(damaged, None, _text(numbers, "/", keys, ".", records["suffix"])),
        _text("record-", keys),
        _text("byte-", records["offset"]),
    )
    paths = pc.ascii_ltrim(paths, "/")  # of a record with no label
    if pc.count_distinct(paths).as_py() < len(paths):
        paths = pa.array(made_unique(paths.to_pylist()))
    named = exported_labels(names, "class")
    classes, labels = (pa.array(column, pa.string()) for column in (named, named.values()))
    labels = pc.coalesce(labels.take(pc.index_in(numbers, classes)), numbers)
    found = {name: records[name] for name in ("sha256", "reason", "offset", "size")}
    return pa.table({"path": paths, "label": labels, **found})


def _list(rec: Path, idx: Path, lst: Path, names: Path) -> pa.Table:
    found = sort_table(_named(_images(rec, idx), lst, names), "path")
    return entries("recordio", **{name: found[name] for name in found.column_names})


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
