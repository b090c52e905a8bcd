"""Gives every listed input its crop or its reason, working only on what the cache lacks."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray
from facewright.data.images import has_crop_header
from facewright.ingest.aligned import holds_aligned_crops
from facewright.ingest.cache import Cache, open_cache, recipe_hash, spans_of
from facewright.ingest.config import IngestConfig
from facewright.ingest.extract import PHOTOS_PER_CHUNK, Extracted, extract, results_table
from facewright.models.detect import Choice
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress
from facewright.sources.locations import Location, kind_of, locate
from facewright.sources.reading import read_entries

_WINDOW = 4096
_CROPS_PER_CHUNK = 512  # few enough that their memory is used again, not mapped afresh
_PREALIGNED = "prealigned"


@dataclass(frozen=True)
class _Job:
    """The work on one source."""

    locations: Mapping[str, Location]
    pack: Pack
    choose: Choice
    aligned: bool

    def __call__(self, rows: pa.Table) -> pa.Table:
        listed = (rows[name].to_pylist() for name in ("reason", "box", "landmarks"))
        entries = zip(read_entries(self.locations, rows), *listed, strict=True)
        return results_table([self._extract(*entry) for entry in entries])

    def _extract(
        self,
        data: bytes | None,
        reason: str | None,
        box: list[float] | None,
        landmarks: list[float] | None,
    ) -> Extracted:
        if reason:
            return Extracted(reason=reason)
        if self.aligned and data and has_crop_header(data):
            return Extracted(alignment=_PREALIGNED, crop=data)
        return extract(data, self.pack, self.choose, box, landmarks)


def find_faces(
    locations: Mapping[str, Location],
    listing: pa.Table,
    pack: Pack,
    config: IngestConfig,
    workers: int | None,
    cache: Path | None,
) -> Generator[pa.Table, None, None]:
    """Yield the listing in order and in parts, each row's names and hash beside its result."""
    # Workers outlive a change of the current folder.
    locations = {name: locate(place, Path()) for name, place in locations.items()}
    for place in locations.values():
        kind_of(place)  # says so if the source has gone since it was listed
    jobs, keys = [], []
    for source in _runs(listing):
        aligned = config.aligned
        if aligned is None:
            aligned = holds_aligned_crops(locations, source, pack)
        jobs.append((source, _Job(locations, pack, config.choose, aligned)))
        keys += _keys(source, aligned).chunks
    code = Path(__file__).with_name("extract.py")
    recipe = recipe_hash(code, pack.detector_fingerprint, config.choose)
    all_keys, start = pa.chunked_array(keys, pa.string()), 0
    with open_cache(cache and cache / "faces", recipe, all_keys) as kept:
        for source, job in jobs:
            yield from _find_in(source, start, job, kept, workers)
            start += len(source)


def _runs(listing: pa.Table) -> list[pa.Table]:
    """Cut the listing where its source changes."""
    changes = pc.not_equal(listing["source"][1:], listing["source"][:-1]).to_numpy()
    bounds = [0, *(np.flatnonzero(changes) + 1).tolist(), len(listing)]
    return [listing[start:stop] for start, stop in pairwise(bounds)]


def _keys(rows: pa.Table, aligned: bool) -> pa.ChunkedArray:
    """Name what each row's result depends on. A row that is known to be unusable has no key."""
    supplied = (
        pc.binary_join(rows[name].cast(pa.list_(pa.string())), ",").fill_null("")
        for name in ("box", "landmarks")
    )
    content = pc.utf8_slice_codeunits(rows["sha256"], -32)
    keys = pc.binary_join_element_wise(content, *supplied, "a" * aligned, ";")
    return pc.if_else(rows["reason"].is_null(), keys, None)


def _find_in(
    source: pa.Table, start: int, job: _Job, cache: Cache, workers: int | None
) -> Iterator[pa.Table]:
    windows = {at: source[at : at + _WINDOW] for at in range(0, len(source), _WINDOW)}
    missing = ~cache.known[start : start + len(source)]
    size = _CROPS_PER_CHUNK if job.aligned else PHOTOS_PER_CHUNK
    uncached = {at: spans_of(missing[at : at + _WINDOW], size) for at in windows}
    chunks = [windows[at].take(rows) for at in windows for rows in uncached[at]]
    # Sending an aligned crop between processes costs more than checking it.
    results = map_chunks(job, chunks, 1 if job.aligned else workers)
    with progress("Finding faces", int(missing.sum()), "photos") as advance:
        for at, window in windows.items():
            parts = list(cache.get(start + at + np.arange(len(window))))
            for rows in uncached[at]:
                found = next(results)
                cache.put(start + at + rows, found, _worth_keeping(found))
                parts.append((start + at + rows, found))
                advance(len(rows))
            places, tables = zip(*parts, strict=True)
            found = pa.concat_tables(tables)
            if (np.diff(order := np.concatenate(places)) < 0).any():
                found = found.take(np.argsort(order))
            for name in ("source", "sha256", "label", "path"):
                found = found.add_column(0, name, window[name])
            yield found
    next(results, None)  # lets the pool finish


def _worth_keeping(found: pa.Table) -> BoolArray:
    """Leave out what the source itself holds, and what another try may cure."""
    copied = pc.is_in(found["alignment"], pa.array([_PREALIGNED]))
    unread = pc.is_in(found["reason"], pa.array(["unreadable"]))
    return ~np.asarray(pc.or_(copied, unread))
