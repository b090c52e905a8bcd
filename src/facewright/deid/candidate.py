"""The candidate release: every face replaced, and each still traceable to its original."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from uuid import UUID, uuid4

import pyarrow as pa

from facewright.arrays import IntArray
from facewright.data.crops import encode_crop
from facewright.data.faceset import CropStore, FaceSet, write_faceset
from facewright.deid.batches import bare_batch, spans
from facewright.deid.generator import Generator
from facewright.deid.targets import keyed_secrets
from facewright.parallel import map_chunks
from facewright.progress import progress


@lru_cache(maxsize=1)
def _shared_generator(folder: Path, call: UUID) -> Generator:
    """Load a generator once in each process for one `call`: on a GPU that outlasts a chunk."""
    return Generator(folder)


def _replace(
    store: CropStore, folder: Path, call: UUID, key: bytes, chunk: tuple[IntArray, IntArray]
) -> list[bytes]:
    rows, identities = chunk
    generator = _shared_generator(folder, call)
    targets = generator.targets(keyed_secrets(key, identities))
    return [encode_crop(crop) for crop in generator.replace(store.crops(rows), targets).crops]


def make_candidate(
    faces: FaceSet, generator: Path, key: bytes, out: Path, workers: int | None = None
) -> FaceSet:
    """Give each person the new face that `key` picks, in the new folder `out`.

    The result keeps the ids of `faces`, so it is private. Its rows may be in another order.
    """
    face_ids = faces.column("face_id").to_numpy()
    parts = spans(len(faces))
    chunks = [(faces.rows[part], faces.identities[part]) for part in parts]

    def batches() -> Iterator[pa.Table]:
        replace = partial(_replace, faces.store, generator, uuid4(), key)
        replaced = map_chunks(replace, chunks, workers)
        with progress("Replacing faces", len(faces), "faces") as advance:
            for part, crops in zip(parts, replaced, strict=True):
                yield bare_batch(face_ids[part], faces.identities[part], crops)
                advance(len(crops))

    return write_faceset(out, batches(), shards=len(faces.store.starts))
