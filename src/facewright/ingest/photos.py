"""Ingest: from listed sources to a FaceSet."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.faceset import FaceSet, write_faceset
from facewright.data.ids import content_id, face_id, identity_id
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.find import find_faces
from facewright.ingest.unlabelled import with_cluster_labels, without_labels
from facewright.models.packs import Pack
from facewright.sources.config import MAIN
from facewright.sources.locations import Location


def ingest_photos(
    locations: Mapping[str, Location] | Location,
    listing: pa.Table,
    out: Path,
    pack: Pack,
    config: IngestConfig,
    salt: bytes,
    workers: int | None = None,
    cache: Path | None = None,
) -> FaceSet:
    """Store each listed photo's main face in the new folder `out`, with a row for every input.

    `locations` is what was given to `list_sources` or `list_source`. The faces of a source with no
    labels are clustered into people. With a `cache` folder, what an earlier call did is not done
    again, and the result is the same.
    """
    locations = locations if isinstance(locations, Mapping) else {MAIN: locations}
    to_cluster = without_labels(listing)
    stray = np.asarray(pc.equal(listing["label"], "")) & ~to_cluster
    reasons = pc.coalesce(listing["reason"], pc.if_else(stray, "no_label", None))
    listing = listing.set_column(listing.column_names.index("reason"), "reason", reasons)
    with closing(find_faces(locations, listing, pack, config, workers, cache)) as found:
        batches = with_ids(found, salt)
        if not to_cluster.any():
            return write_faceset(out, batches, config.shards)
        # A face's shard follows from its label, so the crops wait here until that is known.
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
            faces = write_faceset(Path(scratch, "faces"), batches, shards=1)
            embeddings = embed_faces(faces, pack.recogniser, workers, cache)
            labelled = with_cluster_labels(faces, embeddings, salt)
            return write_faceset(out, with_ids(labelled, salt), config.shards)


def with_ids(batches: Iterable[pa.Table], salt: bytes) -> Iterator[pa.Table]:
    """Give each row the ids that follow from its path, content and label."""
    for batch in batches:
        hashes = batch["sha256"].to_pylist()
        files = zip(batch["path"].to_pylist(), hashes, strict=True)
        labels = batch["label"].combine_chunks().dictionary_encode()
        people = [identity_id(salt, label) for label in labels.dictionary.to_pylist()]
        ids = {
            "face_id": pa.array([face_id(salt, *file) for file in files], pa.int64()),
            "identity_id": pa.array(people, pa.int64()).take(labels.indices),
            "content_id": pa.array(list(map(content_id, hashes)), pa.int64()),
        }
        columns = {name: batch[name] for name in batch.column_names if name not in ids}
        columns.setdefault("model_labelled", pa.repeat(False, len(batch)))
        yield pa.table(ids | columns)
