"""Embeds photos with no workspace. The vectors equal those of the stages."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import Embeddings
from facewright.data.faceset import write_faceset
from facewright.data.tables import write_table
from facewright.destination import new_folder, refuse_unfit
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces, save_embeddings, shared_recogniser
from facewright.ingest.find import find_faces
from facewright.ingest.photos import with_ids
from facewright.models.packs import Pack
from facewright.sources.config import MAIN
from facewright.sources.listing import list_source
from facewright.sources.locations import Location


@dataclass(frozen=True)
class EmbeddedSource:
    """What `embed_source` did. Every input is a face or is dropped."""

    photos: int
    faces: int
    dropped: dict[str, int]
    dim: int
    models: str
    out: Path

    def to_json(self) -> dict[str, Any]:
        """Give the fields as JSON-able values."""
        return {**vars(self), "out": str(self.out)}


def _embed_listing(
    source: Location,
    listing: pa.Table,
    scratch: Path,
    pack: Pack,
    config: IngestConfig,
    workers: int | None,
) -> tuple[Embeddings, pa.Table]:
    """Give the vectors of the inputs that have one, and every input's row, in listed order."""
    shared_recogniser(pack.recogniser.absolute(), pack.recogniser_fingerprint)  # fails early
    found = find_faces({MAIN: source}, listing, pack, config, workers, cache=None)
    faces = write_faceset(scratch, with_ids(found, salt=b""), shards=1)
    embeddings = embed_faces(faces, pack.recogniser, workers)
    sound, reasons = embeddings.any(axis=1), faces.manifest["reason"]
    corrupt = np.array(reasons.is_null())
    corrupt[corrupt] = ~sound
    inputs = faces.manifest.select(["path", "label", "box", "landmarks", "score"])
    inputs = inputs.append_column("reason", pc.if_else(corrupt, "corrupt", reasons))
    return embeddings if sound.all() else embeddings[sound], inputs


def embed_source(
    source: Location,
    out: Path,
    pack: Pack,
    workers: int | None = None,
    aligned: bool | None = None,
) -> EmbeddedSource:
    """Embed the largest face of each photo in `source`, into the new or empty folder `out`.

    `embeddings.npy` and `faces.parquet` agree row for row. `dropped.parquet` has the other inputs.
    """
    config = IngestConfig(aligned=aligned)
    refuse_unfit(out)
    listing = list_source(source)
    with new_folder(out) as (folder, scratch):
        embeddings, found = _embed_listing(source, listing, scratch, pack, config, workers)
        kept = found["reason"].is_null()
        faces = found.filter(kept).drop_columns("reason")
        dropped = found.filter(pc.invert(kept)).select(["path", "label", "reason"])
        fingerprint = pack.recogniser_fingerprint
        save_embeddings(folder, embeddings, fingerprint)
        write_table(folder / "faces.parquet", faces, "faces", 1, model_fingerprint=fingerprint)
        write_table(folder / "dropped.parquet", dropped, "dropped inputs", 1)
    reasons = dict(sorted(Counter(dropped["reason"].to_pylist()).items()))
    return EmbeddedSource(len(found), len(faces), reasons, embeddings.shape[1], pack.name, out)
