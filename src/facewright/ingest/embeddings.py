"""Embeds a FaceSet, and stores embeddings with the fingerprint of the model that made them."""

import json
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from facewright.arrays import Embeddings, IntArray
from facewright.data.faceset import CropStore, FaceSet
from facewright.errors import UserError
from facewright.files import atomic, sha256, write_text
from facewright.models.embed import Recogniser
from facewright.parallel import map_chunks
from facewright.progress import progress

_FACES_PER_CHUNK = 128
_VECTORS, _FACTS, _VERSION = "embeddings.npy", "embeddings.json", 1


@lru_cache(maxsize=1)
def shared_recogniser(path: Path, fingerprint: str) -> Recogniser:
    """Load a recogniser once per process, and again when its file's `fingerprint` changes."""
    return Recogniser(path)


def _embed_rows(store: CropStore, recogniser: Path, fingerprint: str, rows: IntArray) -> Embeddings:
    return shared_recogniser(recogniser, fingerprint).embed(store.crops(rows))


def embed_faces(faces: FaceSet, recogniser: Path, workers: int | None = None) -> Embeddings:
    """Give a unit vector per face."""
    recogniser, fingerprint = recogniser.absolute(), sha256(recogniser)
    embeddings = np.empty((len(faces), shared_recogniser(recogniser, fingerprint).dim), np.float32)
    spans = [slice(at, at + _FACES_PER_CHUNK) for at in range(0, len(faces), _FACES_PER_CHUNK)]
    work = partial(_embed_rows, faces.store, recogniser, fingerprint)
    results = map_chunks(work, [faces.rows[span] for span in spans], workers)
    with progress("Embedding", len(faces), "faces") as advance:
        for span, vectors in zip(spans, results, strict=True):
            embeddings[span] = vectors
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
