"""Ingest: from a listed folder of photos to a FaceSet."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from facewright.data.faceset import FaceSet, write_faceset
from facewright.data.ids import face_id, identity_id
from facewright.data.listing import is_photo
from facewright.errors import UserError
from facewright.ingest.config import IngestConfig
from facewright.ingest.extract import PHOTOS_PER_CHUNK, Extracted, extract, results_table
from facewright.models.detect import Choice
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress


class _Listed(NamedTuple):
    path: str
    label: str
    sha256: str


def ingest_photos(
    source: Path,
    listing: pa.Table,
    out: Path,
    pack: Pack,
    config: IngestConfig,
    salt: bytes,
    workers: int | None = None,
) -> FaceSet:
    """Store each listed photo's main face in the new folder `out`, with a row for every file."""
    listing = listing.select(_Listed._fields)
    # `take` copies its rows; a slice would carry the whole listing to every worker.
    chunks = [
        listing.take(pa.array(range(start, min(start + PHOTOS_PER_CHUNK, len(listing)))))
        for start in range(0, len(listing), PHOTOS_PER_CHUNK)
    ]
    work = partial(_ingest_chunk, source.absolute(), pack, config.choose, salt)

    def batches() -> Iterator[pa.Table]:
        with progress("Finding faces", len(listing), "photos") as advance:
            for batch in map_chunks(work, chunks, workers):
                yield batch
                advance(len(batch))

    return write_faceset(out, batches(), config.shards)


def _ingest_chunk(
    source: Path, pack: Pack, choose: Choice, salt: bytes, rows: pa.Table
) -> pa.Table:
    files = [_Listed(**row) for row in rows.to_pylist()]
    results = [_ingest_file(source, file, pack, choose) for file in files]
    found = results_table(results)
    return pa.table(
        {
            "face_id": [face_id(salt, file.path, file.sha256) for file in files],
            "identity_id": [identity_id(salt, file.label) for file in files],
            **{name: table[name] for table in (rows, found) for name in table.column_names},
            "crop": pa.array([result.crop for result in results], pa.large_binary()),
        }
    )


def _ingest_file(source: Path, file: _Listed, pack: Pack, choose: Choice) -> Extracted:
    if not file.sha256:
        return Extracted("unreadable" if is_photo(file.path) else "not_an_image")
    if not file.label:
        return Extracted("no_label")
    result = extract(source / file.path, pack, choose)
    if result.sha256 != file.sha256:
        raise UserError(
            "A photo in the source was changed, moved or made unreadable after the source was "
            "listed. Run `facewright run` again once nothing is writing to the source."
        )
    return result
