"""The candidate release: every face replaced or filled, each still traceable to its original."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple
from uuid import UUID, uuid4

import numpy as np
import pyarrow as pa

from facewright.arrays import CROP_SIZE, Embeddings, FloatArray, IntArray
from facewright.data.crops import encode_crop
from facewright.data.faceset import CropStore, FaceSet, replace_faces, write_faceset
from facewright.deid.batches import bare_batch, spans
from facewright.deid.check import find_matches, too_turned
from facewright.deid.config import CandidateConfig
from facewright.deid.features import bystanders, features, hides, stored_landmarks
from facewright.deid.generator import Generator
from facewright.deid.release import UNLINKABLE
from facewright.deid.runtime import Replaced
from facewright.deid.targets import fresh_secrets, keyed_secrets
from facewright.files import atomic, sha256
from facewright.ingest.embeddings import embed_faces
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress

_UNDRAWN = ("no_face", "too_turned", "declined", "not_covered")
REASONS = (*_UNDRAWN, "matched_original", "matched_other_photo")
"""What the manifest's column `filled` can say. It is null for a face that is released as drawn."""
_GREY = 128
_FILLED = encode_crop(np.full((CROP_SIZE, CROP_SIZE, 3), _GREY, np.uint8))
"""All of the crop: the hair or the outline may be what matched."""


def count_filled(candidate: FaceSet) -> dict[str, float]:
    """Count the faces, and those filled by reason."""
    reasons = candidate.column("filled").drop_null().to_pylist()
    counts = {"faces": len(candidate), "filled": len(reasons)}
    by_reason = {f"filled_as/{reason}": reasons.count(reason) for reason in REASONS}
    return {**counts, "filled_share": len(reasons) / len(candidate), **by_reason}


def why_undrawn(new: Replaced, points: FloatArray) -> list[str | None]:
    """Give each face the first reason, if any, to fill it unchecked. `points` are its features."""
    no_face = np.isnan(points).any(axis=(1, 2))
    faults = np.array([no_face, too_turned(points), new.declined, ~hides(new.masks, points)])
    return [_UNDRAWN[of_face.argmax()] if of_face.any() else None for of_face in faults.T]


@dataclass(frozen=True)
class _Job:
    store: CropStore
    pack: Pack
    generator: Path
    key: bytes = field(repr=False)
    config: CandidateConfig
    call: UUID = field(default_factory=uuid4)


class _Drawn(NamedTuple):
    crops: list[bytes]
    reasons: list[str | None]


@lru_cache(maxsize=1)
def _shared_generator(folder: Path, call: UUID) -> Generator:
    """Load a generator once in each process for one `call`: on a GPU that outlasts a chunk."""
    return Generator(folder)


def _draw(job: _Job, chunk: tuple[IntArray, IntArray, Embeddings, FloatArray]) -> _Drawn:
    rows, identities, embeddings, landmarks = chunk
    generator = _shared_generator(job.generator, job.call)
    if job.config.identity == "rotation":
        targets = generator.runtime.rotated(embeddings, job.key, job.config.rotation_version)
    elif job.config.identity == "per_person":
        targets = generator.targets(keyed_secrets(job.key, identities))
    else:
        targets = generator.targets(fresh_secrets(len(rows)))
    originals = job.store.crops(rows)
    new = generator.replace(originals, targets)
    reasons = why_undrawn(new, features(originals, landmarks, job.pack))
    # Without the main face, the detector cannot take one that overlaps it for a part of it.
    originals[new.masks == 1] = _GREY
    new.crops[bystanders(originals, job.pack) & (new.masks < 1)] = _GREY
    faces = zip(new.crops, reasons, strict=True)
    return _Drawn([_FILLED if reason else encode_crop(crop) for crop, reason in faces], reasons)


def _batches(
    faces: FaceSet, embeddings: Embeddings, job: _Job, workers: int | None
) -> Iterator[pa.Table]:
    face_ids, parts = faces.column("face_id").to_numpy(), spans(len(faces))
    landmarks = stored_landmarks(faces)
    chunks = [(faces.rows[at], faces.identities[at], embeddings[at], landmarks[at]) for at in parts]
    results = map_chunks(partial(_draw, job), chunks, workers)
    with progress("Replacing faces", len(faces), "faces") as advance:
        for part, (crops, reasons) in zip(parts, results, strict=True):
            batch = bare_batch(face_ids[part], faces.identities[part], crops)
            batch = batch.append_column("filled", pa.array(reasons, pa.string()))
            unlinkable = pa.repeat(job.config.identity == "unlinkable", len(batch))
            yield batch.append_column(UNLINKABLE, unlinkable)
            advance(len(batch))


def _fill_matches(
    drawn: FaceSet, new: Embeddings, originals: Embeddings, config: CandidateConfig
) -> None:
    new[np.asarray(drawn.column("filled").is_valid())] = 0
    matches = find_matches(new, originals, drawn.identities, config.false_match_rate)
    rows = np.flatnonzero(matches.original | matches.other_photo)
    if len(rows):
        reasons = np.where(matches.original[rows], "matched_original", "matched_other_photo")
        replace_faces(drawn, rows, pa.table({"crop": [_FILLED] * len(rows), "filled": reasons}))


def make_candidate(
    faces: FaceSet,
    embeddings: Embeddings,
    recogniser: Path,
    pack: Pack,
    generator: Path,
    key: bytes,
    out: Path,
    config: CandidateConfig | None = None,
    workers: int | None = None,
) -> FaceSet:
    """Replace every face, and fill those that are not safe, in the new folder `out`.

    `embeddings` are those of `recogniser`, row for row with `faces`. It does the checking.
    `pack` finds bystanders, who turn grey, and the landmarks of crops that came aligned. The result
    keeps the ids of the originals, so it is private. Its rows may be in another order.
    """
    job = _Job(faces.store, pack, generator, key, config or CandidateConfig())
    if job.config.identity == "rotation":
        _shared_generator(generator, job.call).require_guide(sha256(recogniser))
    with atomic(out) as folder:
        batches = _batches(faces, embeddings, job, workers)
        drawn = write_faceset(folder, batches, shards=len(faces.store.starts))
        drawn = in_order_of(faces, drawn)
        _fill_matches(drawn, embed_faces(drawn, recogniser, workers), embeddings, job.config)
    return FaceSet.open(out)


def in_order_of(faces: FaceSet, candidate: FaceSet) -> FaceSet:
    """Put a candidate's faces row for row with their originals."""
    wanted, found = (each.column("face_id").to_numpy() for each in (faces, candidate))
    return candidate.select(np.argsort(found)[np.argsort(np.argsort(wanted))])
