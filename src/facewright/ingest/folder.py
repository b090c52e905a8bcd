"""Embeds photos in one pass, with no workspace. The vectors equal those of the stages."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import Embeddings
from facewright.data.crops import decode_crop
from facewright.data.listing import label_of, list_files
from facewright.data.tables import write_table
from facewright.errors import UserError
from facewright.files import atomic
from facewright.ingest.embeddings import save_embeddings, shared_recogniser
from facewright.ingest.extract import PHOTOS_PER_CHUNK, extract, results_table
from facewright.models.detect import Choice
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress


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


def _embed_chunk(
    pack: Pack, fingerprint: str, choose: Choice, files: Sequence[Path]
) -> tuple[Embeddings, pa.Table]:
    recogniser = shared_recogniser(pack.recogniser, fingerprint)
    results = [extract(file, pack, choose) for file in files]
    # The crops pass through their stored encoding, as they do between two stages.
    crops = np.array([decode_crop(result.crop) for result in results if result.crop])
    vectors = np.zeros((len(files), recogniser.dim), np.float32)
    vectors[[result.reason is None for result in results]] = recogniser.embed(crops)
    return vectors, results_table(results)


def _embed_files(
    files: Sequence[Path], pack: Pack, choose: Choice, workers: int | None
) -> tuple[Embeddings, pa.Table]:
    files = [file.absolute() for file in files]
    chunks = [files[at : at + PHOTOS_PER_CHUNK] for at in range(0, len(files), PHOTOS_PER_CHUNK)]
    work = partial(_embed_chunk, pack, pack.recogniser_fingerprint, choose)
    parts = []
    with progress("Embedding", len(files), "photos") as advance:
        for vectors, found in map_chunks(work, chunks or [[]], workers):
            parts.append((vectors, found))
            advance(len(found))
    return np.concatenate([part[0] for part in parts]), pa.concat_tables(part[1] for part in parts)


def embed_photos(
    paths: Sequence[Path], pack: Pack, choose: Choice, workers: int | None = None
) -> tuple[Embeddings, list[str | None]]:
    """Give a row per photo, and with it None, or else the reason why that row is all zeros."""
    embeddings, found = _embed_files(paths, pack, choose, workers)
    return embeddings, found["reason"].to_pylist()


def embed_source(source: Path, out: Path, pack: Pack, workers: int | None = None) -> EmbeddedSource:
    """Embed the largest face of each photo under `source`, into the new or empty folder `out`.

    `embeddings.npy` and `faces.parquet` agree row for row. `dropped.parquet` has the other inputs.
    """
    paths = list_files(source)
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise UserError(f"{out}: exists and is not an empty folder. Give a new folder.")
        if out.exists() and (out.samefile(".") or os.path.ismount(out.resolve())):
            raise UserError(
                f"{out}: the current folder or a mount point cannot be replaced by the results. "
                f"Give a new folder inside it, such as {out / 'embeddings'}."
            )
        with atomic(out.resolve()) as folder:
            files = [source / path for path in paths]
            embeddings, found = _embed_files(files, pack, "largest", workers)
            found = found.add_column(0, "path", [paths])
            found = found.add_column(1, "label", [list(map(label_of, paths))])
            kept = found["reason"].is_null()
            faces = found.filter(kept).drop_columns("reason")
            dropped = found.filter(pc.invert(kept)).select(["path", "label", "reason"])
            fingerprint = pack.recogniser_fingerprint
            save_embeddings(folder, embeddings[kept.to_numpy()], fingerprint)
            write_table(folder / "faces.parquet", faces, "faces", 1, model_fingerprint=fingerprint)
            write_table(folder / "dropped.parquet", dropped, "dropped inputs", 1)
    except OSError as error:
        raise UserError(
            f"{out}: cannot be written: {error.strerror}. Give a new folder in a writable place."
        ) from error
    reasons = dict(sorted(Counter(dropped["reason"].to_pylist()).items()))
    return EmbeddedSource(len(paths), len(faces), reasons, embeddings.shape[1], pack.name, out)
