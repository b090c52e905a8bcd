"""What a recogniser sees in a candidate, as it is encoded."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from PIL import Image

from facewright.arrays import BoolArray, Crops, Embeddings, FloatArray, IntArray
from facewright.data.faceset import CropStore, FaceSet
from facewright.deid.batches import spans
from facewright.deid.candidate import in_order_of
from facewright.errors import UserError
from facewright.files import sha256
from facewright.ingest.embeddings import embed_faces, shared_recogniser
from facewright.parallel import map_chunks
from facewright.privacy.versions import VERSIONS, all_versions
from facewright.progress import progress

Seen = TypeVar("Seen", bound=np.ndarray)

_FACES_AT_ONCE = 1 << 17


def _look(
    see: Callable[[Crops], Seen], stores: tuple[CropStore, CropStore], rows: tuple[IntArray, ...]
) -> dict[str, Seen]:
    crops = (store.crops(some) for store, some in zip(stores, rows, strict=True))
    return {name: see(version) for name, version in all_versions(*crops).items()}


@dataclass(frozen=True)
class Paired:
    """Faces and their replacements, row for row."""

    originals: FaceSet
    released: FaceSet

    @classmethod
    def of(cls, faces: FaceSet, candidate: FaceSet) -> Self:
        """Put a candidate in the order of the faces that it was made from."""
        wanted, found = (each.column("face_id").to_numpy() for each in (faces, candidate))
        if not np.array_equal(np.sort(wanted), np.sort(found)):
            raise UserError(
                f"{candidate.store.root}: this candidate was made from other faces than those it "
                "is audited against. Make the candidate again."
            )
        return cls(faces, in_order_of(faces, candidate))

    @property
    def identities(self) -> IntArray:
        """Who each face really is."""
        return self.originals.identities

    @property
    def filled(self) -> BoolArray:
        """Mark the crops that the check filled with grey."""
        return np.asarray(self.released.column("filled").is_valid())

    def select(self, which: IntArray | BoolArray) -> Self:
        """Keep some of the faces."""
        return type(self)(self.originals.select(which), self.released.select(which))

    def look(
        self, see: Callable[[Crops], Seen], title: str, workers: int | None
    ) -> dict[str, np.ndarray]:
        """Give a row of what `see` makes of each face, in each of the versions."""
        both, parts = (self.originals, self.released), []
        chunks = [tuple(faces.rows[part] for faces in both) for part in spans(len(self.originals))]
        work = partial(_look, see, (self.originals.store, self.released.store))
        with progress(title, len(self.originals), "faces") as advance:
            for (rows, _), part in zip(chunks, map_chunks(work, chunks, workers), strict=True):
                parts.append(part)
                advance(len(rows))
        return {name: np.concatenate([part[name] for part in parts]) for name in VERSIONS}


def _embed(model: Path, fingerprint: str, crops: Crops) -> Embeddings:
    return shared_recogniser(model, fingerprint).embed(crops)


def embed_versions(
    faces: Paired, model: Path, title: str, workers: int | None
) -> dict[str, Embeddings]:
    """Embed every version of some faces."""
    return faces.look(partial(_embed, model.absolute(), sha256(model)), title, workers)


def _pieces(rows: IntArray, size: int) -> Iterator[IntArray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def own_scores(
    released: FaceSet, originals: Embeddings, rows: IntArray, model: Path, workers: int | None
) -> FloatArray:
    """Score any number of released faces against their own original's embedding."""
    scores = (
        np.einsum("ij,ij->i", embed_faces(released.select(some), model, workers), originals[some])
        for some in _pieces(rows, _FACES_AT_ONCE)
    )
    return np.concatenate([np.empty(0, np.float32), *scores])


def _has_metadata(encoded: bytes) -> bool:
    with Image.open(io.BytesIO(encoded)) as image:
        segments = [name for name, _ in getattr(image, "applist", []) if name != "APP0"]
        return bool(segments or [key for key in image.info if not str(key).startswith("jfif")])


def count_tagged(faces: FaceSet) -> int:
    """Count the crops that hold more than pixels. EXIF, XMP or a comment can name the source."""
    rows = _pieces(np.arange(len(faces)), 4096)
    return sum(_has_metadata(crop) for some in rows for crop in faces.encoded(some))
