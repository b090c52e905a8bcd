"""Embeds faces under synthetic masks."""

from functools import partial
from pathlib import Path

import numpy as np

from facewright.arrays import Embeddings, IntArray
from facewright.data.crops import sound_crop
from facewright.data.faceset import CropStore
from facewright.evaluation.subsets import faces_to_mask
from facewright.files import sha256
from facewright.ingest.embeddings import shared_recogniser
from facewright.models.masks import wear_masks
from facewright.parallel import map_chunks
from facewright.progress import progress

_FACES_PER_CHUNK = 128


def _embed(store: CropStore, model: Path, fingerprint: str, chunk: IntArray) -> Embeddings:
    recogniser, (rows, seeds) = shared_recogniser(model, fingerprint), chunk.T
    vectors, stored = np.zeros((len(rows), recogniser.dim), np.float32), np.flatnonzero(rows >= 0)
    decoded = zip(stored, map(sound_crop, store.encoded(rows[stored])), strict=True)
    if sound := {at: crop for at, crop in decoded if crop is not None}:
        masked = wear_masks(np.stack(list(sound.values())), seeds[list(sound)])
        vectors[list(sound)] = recogniser.embed(masked)
    return vectors


def embed_masked(
    store: CropStore, rows: IntArray, identities: IntArray, model: Path, workers: int | None
) -> Embeddings:
    """Give a vector for each of `faces_to_mask(identities)`. A row of -1 has no face, so zeros."""
    # A face's place seeds its mask, so that every model sees the same ones.
    chosen = np.column_stack([rows, np.arange(len(rows))])[faces_to_mask(identities)]
    chunks = np.array_split(chosen, len(chosen) // _FACES_PER_CHUNK + 1)
    work, parts = partial(_embed, store, model.absolute(), sha256(model)), []
    with progress("Embedding with masks", len(chosen), "faces") as advance:
        for vectors in map_chunks(work, chunks, workers):
            parts.append(vectors)
            advance(len(vectors))
    return np.concatenate(parts)
