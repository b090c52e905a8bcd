"""The candidate release: every face replaced or filled, each still traceable to its original."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, Self
from uuid import UUID, uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import CROP_SIZE, BoolArray, Embeddings, IntArray
from facewright.data.crops import encode_crop
from facewright.data.faceset import CropStore, FaceSet, replace_faces, write_faceset
from facewright.deid.batches import bare_batch, spans
from facewright.deid.check import find_matches, too_turned
from facewright.deid.config import CandidateConfig
from facewright.deid.generator import Generator
from facewright.deid.release import UNLINKABLE
from facewright.deid.targets import fresh_secrets, keyed_secrets
from facewright.files import atomic, sha256
from facewright.ingest.embeddings import embed_faces
from facewright.parallel import map_chunks
from facewright.progress import progress

REASONS = ("too_turned", "declined", "matched_original", "matched_other_photo")
"""What the manifest's column `filled` can say. It is null for a face that is released as drawn."""
_MATCHED = "matched"
_FILLED = encode_crop(np.full((CROP_SIZE, CROP_SIZE, 3), 128, np.uint8))
"""All of the crop: the hair or the outline may be what matched."""


class Candidate(NamedTuple):
    """It keeps the ids of the originals, so it is private. Its rows may be in another order."""

    faces: FaceSet
    """After the check."""
    matched: FaceSet
    """The faces that the check then filled, as they were drawn."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(FaceSet.open(folder), FaceSet.open(folder / _MATCHED))

    def metrics(self) -> dict[str, float]:
        """Count the faces, and those filled by reason."""
        reasons = self.faces.column("filled").drop_null().to_pylist()
        counts = {"faces": len(self.faces), "filled": len(reasons)}
        by_reason = {f"filled_as/{reason}": reasons.count(reason) for reason in REASONS}
        return {**counts, "filled_share": len(reasons) / len(self.faces), **by_reason}


@dataclass(frozen=True)
class _Job:
    store: CropStore
    generator: Path
    key: bytes = field(repr=False)
    config: CandidateConfig
    call: UUID = field(default_factory=uuid4)


@lru_cache(maxsize=1)
def _shared_generator(folder: Path, call: UUID) -> Generator:
    """Load a generator once in each process for one `call`: on a GPU that outlasts a chunk."""
    return Generator(folder)


def _draw(job: _Job, chunk: tuple[IntArray, IntArray, Embeddings]) -> list[bytes | None]:
    """Give each face's new crop, or None where the generator declines."""
    rows, identities, embeddings = chunk
    generator = _shared_generator(job.generator, job.call)
    if job.config.identity == "rotation":
        targets = generator.runtime.rotated(embeddings, job.key, job.config.rotation_version)
    elif job.config.identity == "per_person":
        targets = generator.targets(keyed_secrets(job.key, identities))
    else:
        targets = generator.targets(fresh_secrets(len(rows)))
    crops, _, declined = generator.replace(job.store.crops(rows), targets)
    return [None if no else encode_crop(crop) for crop, no in zip(crops, declined, strict=True)]


def _turned(faces: FaceSet) -> BoolArray:
    """Crops that came aligned have no landmarks, and are left to the generator's judgement."""
    turned = np.zeros(len(faces), bool)
    if "landmarks" in faces.manifest.column_names:
        landmarks = faces.column("landmarks")
        points = pc.list_flatten(landmarks).to_numpy().reshape(-1, 5, 2)
        turned[np.asarray(landmarks.is_valid())] = too_turned(points)
    return turned


def _drawn(
    faces: FaceSet, embeddings: Embeddings, job: _Job, workers: int | None
) -> Iterator[pa.Table]:
    face_ids, turned, parts = faces.column("face_id").to_numpy(), _turned(faces), spans(len(faces))
    chunks = [(faces.rows[part], faces.identities[part], embeddings[part]) for part in parts]
    results = map_chunks(partial(_draw, job), chunks, workers)
    with progress("Replacing faces", len(faces), "faces") as advance:
        for part, crops in zip(parts, results, strict=True):
            reasons = [
                "too_turned" if is_turned else None if crop else "declined"
                for crop, is_turned in zip(crops, turned[part], strict=True)
            ]
            safe = [c if c and not why else _FILLED for c, why in zip(crops, reasons, strict=True)]
            batch = bare_batch(face_ids[part], faces.identities[part], safe)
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
    face_ids = drawn.column("face_id").to_numpy()[rows]
    as_drawn = bare_batch(face_ids, drawn.identities[rows], drawn.encoded(rows))
    write_faceset(drawn.store.root / _MATCHED, [as_drawn], shards=1)
    if len(rows):
        reasons = np.where(matches.original[rows], "matched_original", "matched_other_photo")
        replace_faces(drawn, rows, pa.table({"crop": [_FILLED] * len(rows), "filled": reasons}))


def make_candidate(
    faces: FaceSet,
    embeddings: Embeddings,
    recogniser: Path,
    generator: Path,
    key: bytes,
    out: Path,
    config: CandidateConfig | None = None,
    workers: int | None = None,
) -> Candidate:
    """Replace every face, and fill those that are not safe, in the new folder `out`.

    `embeddings` are those of `recogniser`, row for row with `faces`. It does the checking.
    """
    job = _Job(faces.store, generator, key, config or CandidateConfig())
    if job.config.identity == "rotation":
        _shared_generator(generator, job.call).require_guide(sha256(recogniser))
    with atomic(out) as folder:
        batches = _drawn(faces, embeddings, job, workers)
        drawn = write_faceset(folder, batches, shards=len(faces.store.starts))
        drawn = in_order_of(faces, drawn)
        _fill_matches(drawn, embed_faces(drawn, recogniser, workers), embeddings, job.config)
    return Candidate.open(out)


def in_order_of(faces: FaceSet, candidate: FaceSet) -> FaceSet:
    """Put a candidate's faces row for row with their originals."""
    wanted, found = (each.column("face_id").to_numpy() for each in (faces, candidate))
    return candidate.select(np.argsort(found)[np.argsort(np.argsort(wanted))])
