"""Embeds a FaceSet, and stores embeddings with the fingerprint of the model that made them."""

import hashlib
import json
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import Embeddings, IntArray
from facewright.data.crops import sound_crop
from facewright.data.faceset import CropStore, FaceSet
from facewright.errors import UserError
from facewright.files import atomic, sha256, write_text
from facewright.ingest.cache import open_cache, recipe_hash, spans_of
from facewright.models.embed import Recogniser
from facewright.parallel import map_chunks
from facewright.progress import progress

_FACES_PER_CHUNK, _FACES_PER_READ = 128, 4096
_VECTORS, _FACTS, _VERSION = "embeddings.npy", "embeddings.json", 1


@lru_cache(maxsize=1)
def shared_recogniser(path: Path, fingerprint: str) -> Recogniser:
    """Load a recogniser once per process, and again when its file's `fingerprint` changes."""
    return Recogniser(path)


def embed_crops(crops: Sequence[bytes | None], recogniser: Recogniser) -> Embeddings:
    """Give a unit vector per encoded crop, and zeros for one that is missing or damaged."""
    vectors = np.zeros((len(crops), recogniser.dim), np.float32)
    decoded = (sound_crop(encoded) if encoded else None for encoded in crops)
    if sound := {row: crop for row, crop in enumerate(decoded) if crop is not None}:
        vectors[list(sound)] = recogniser.embed(np.stack(list(sound.values())))
    return vectors


def _embed_rows(store: CropStore, recogniser: Path, fingerprint: str, rows: IntArray) -> Embeddings:
    return embed_crops(store.encoded(rows), shared_recogniser(recogniser, fingerprint))


def _crop_hashes(faces: FaceSet) -> pa.ChunkedArray:
    crops = map(faces.encoded, spans_of(np.ones(len(faces), np.bool_), _FACES_PER_READ))
    hashes = (pa.array([hashlib.sha256(crop).hexdigest()[:32] for crop in part]) for part in crops)
    return pa.chunked_array(hashes, pa.string())


def embed_faces(
    faces: FaceSet, recogniser: Path, workers: int | None = None, cache: Path | None = None
) -> Embeddings:
    """Give a unit vector per face, and zeros where its crop is damaged.

    `cache` is a folder that keeps the vectors of these faces under this model, and of no others.
    """
    recogniser, fingerprint = recogniser.absolute(), sha256(recogniser)
    dim = shared_recogniser(recogniser, fingerprint).dim
    embeddings = np.empty((len(faces), dim), np.float32)
    keys = _crop_hashes(faces) if cache else pa.chunked_array([pa.nulls(len(faces), pa.string())])
    recipe = recipe_hash(Path(__file__), fingerprint)
    with open_cache(cache and cache / "embeddings", recipe, keys) as kept:
        for span in spans_of(kept.known, _FACES_PER_READ):
            for rows, found in kept.get(span):
                embeddings[rows] = pc.list_flatten(found["vector"]).to_numpy().reshape(-1, dim)
        spans = spans_of(~kept.known, _FACES_PER_CHUNK)
        work = partial(_embed_rows, faces.store, recogniser, fingerprint)
        results = map_chunks(work, [faces.rows[span] for span in spans], workers)
        with progress("Embedding", sum(map(len, spans)), "faces") as advance:
            for span, vectors in zip(spans, results, strict=True):
                embeddings[span] = vectors
                column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), dim)
                kept.put(span, pa.table({"vector": column}))
                advance(len(vectors))
    return embeddings


def save_embeddings(folder: Path, embeddings: Embeddings, model_fingerprint: str) -> None:
    """Write `embeddings.npy`, and `embeddings.json`, which names the model."""
    # Without this file the folder does not load, so a crash cannot pair it with other vectors.
    (folder / _FACTS).unlink(missing_ok=True)
    with atomic(folder / _VECTORS) as file:
        np.save(file, embeddings)
    facts = {"version": _VERSION, "model_fingerprint": model_fingerprint}
    write_text(folder / _FACTS, json.dumps(facts, indent=2) + "\n")


def load_embeddings(folder: Path) -> tuple[Embeddings, str]:
    """Memory-map stored embeddings, and give their model's fingerprint."""
    try:
        facts = json.loads((folder / _FACTS).read_text(encoding="utf-8"))
        if facts["version"] > _VERSION:
            raise UserError(f"{folder}: written by a newer Facewright. Upgrade Facewright.")
        return np.load(folder / _VECTORS, mmap_mode="r"), facts["model_fingerprint"]
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise UserError(
            f"{folder}: holds no readable embeddings ({error}). Embed the faces again."
        ) from error
