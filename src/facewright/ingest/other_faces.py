"""Finds and embeds the faces that a photo shows besides the one that ingest took."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import IntArray
from facewright.data.crops import encode_crop
from facewright.data.images import BadImageError, decode_image
from facewright.ingest.cache import open_cache, recipe_hash, spans_of
from facewright.ingest.embeddings import embed_crops, shared_recogniser
from facewright.ingest.extract import PHOTOS_PER_CHUNK, shared_detector
from facewright.models.align import align
from facewright.models.boxes import areas, is_known
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress
from facewright.sources.locations import Location, locate
from facewright.sources.reading import read_entries

_FLOATS = pa.list_(pa.float32())
FACE = pa.struct(
    {
        "box": _FLOATS,
        "landmarks": _FLOATS,
        "score": pa.float32(),
        "crop": pa.large_binary(),
        "vector": _FLOATS,
    }
)
# Smaller faces are the background, and the search for them costs far more than all the rest.
_SMALLEST_SHARE = 1 / 3
_PHOTOS_PER_READ = 1024


@dataclass(frozen=True)
class _Search:
    locations: Mapping[str, Location]
    pack: Pack
    fingerprint: str

    def __call__(self, photos: pa.Table) -> pa.Table:
        entries = zip(
            read_entries(self.locations, photos), photos["taken"].to_pylist(), strict=True
        )
        found = [self._besides(data, taken) if data else [] for data, taken in entries]
        return pa.table({"faces": pa.array(found, pa.list_(FACE))})

    def _besides(self, data: bytes, taken: list[float]) -> list[dict[str, Any]]:
        try:
            image = decode_image(data).image
        except BadImageError:  # ingest may have decoded it at reduced size only
            return []
        box = np.array(taken, np.float32)
        smallest = _SMALLEST_SHARE * float(np.sqrt(areas(box)))
        found = shared_detector(self.pack).all_faces(image, smallest)
        others = [face for face in found if not is_known(box, [face])]
        crops = [encode_crop(align(image, face.landmarks)) for face in others]
        vectors = embed_crops(crops, shared_recogniser(self.pack.recogniser, self.fingerprint))
        return [
            {
                "box": face.box_xyxy,
                "landmarks": face.landmarks.ravel(),
                "score": face.score,
                "crop": crop,
                "vector": vector,
            }
            for face, crop, vector in zip(others, crops, vectors, strict=True)
        ]


def other_faces(
    locations: Mapping[str, Location],
    photos: pa.Table,
    pack: Pack,
    workers: int | None,
    cache: Path | None,
) -> Iterator[tuple[IntArray, pa.Table]]:
    """Yield faces, with the fields of `FACE`, beside their rows in `photos`, in whole photos.

    `photos` are rows of a listing, in its order, with the box of the face that was `taken`.
    """
    locations = {name: locate(place, Path()) for name, place in locations.items()}
    search = _Search(locations, pack, pack.recogniser_fingerprint)
    boxes = pc.binary_join(photos["taken"].cast(pa.list_(pa.string())), ",")
    keys = pc.binary_join_element_wise(photos["sha256"], boxes, ";")
    recipe = recipe_hash(Path(__file__), pack.detector_fingerprint, search.fingerprint)
    with open_cache(cache and cache / "other_faces", recipe, keys) as kept:
        for span in spans_of(kept.known, _PHOTOS_PER_READ):
            yield from (_one_row_a_face(*part) for part in kept.get(span))
        spans = spans_of(~kept.known, PHOTOS_PER_CHUNK)
        results = map_chunks(search, [photos.take(span) for span in spans], workers)
        with progress("Looking for other faces", sum(map(len, spans)), "photos") as advance:
            for span, found in zip(spans, results, strict=True):
                kept.put(span, found)
                yield _one_row_a_face(span, found)
                advance(len(span))


def _one_row_a_face(rows: IntArray, found: pa.Table) -> tuple[IntArray, pa.Table]:
    lists = found["faces"].combine_chunks()
    return rows[lists.value_parent_indices()], pa.Table.from_struct_array(lists.flatten())
