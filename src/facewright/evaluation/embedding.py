"""Turns a benchmark's faces into aligned crops and embeddings, a chunk at a time."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa

from facewright.arrays import CROP_SIZE
from facewright.data.crops import decode_crop
from facewright.data.images import BadImageError, decode_image
from facewright.errors import UserError
from facewright.evaluation.benchmark_faces import BenchmarkFaces, Embedded
from facewright.ingest.embeddings import shared_recogniser
from facewright.ingest.extract import PHOTOS_PER_CHUNK, Extracted, extract
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress

_MOST_MISSING = 0.01


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.is_file() else None  # a pipe might never end
    except OSError:
        return None


def _resized(data: bytes) -> Extracted:
    """Bring an aligned crop to 112x112. One that is 96x112 lacks only the template's margins."""
    try:
        image = decode_image(data).image
    except BadImageError as error:
        return Extracted(reason=error.reason)
    height, width = image.shape[:2]
    sides, ends = max(height - width, 0) / 2, max(width - height, 0) / 2
    margins = [(int(half), int(half + 0.5)) for half in (ends, sides, 0)]
    method = cv2.INTER_AREA if max(height, width) > CROP_SIZE else cv2.INTER_CUBIC
    crop = cv2.resize(np.pad(image, margins), (CROP_SIZE,) * 2, interpolation=method)
    lossless = cv2.imencode(".bmp", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR))[1]
    return Extracted(alignment="prealigned", crop=lossless.tobytes())


def _crops(pack: Pack, faces: BenchmarkFaces) -> list[Extracted]:
    found = []
    for row, image in enumerate(faces.images.to_pylist()):
        data = image if isinstance(image, bytes) else _read(faces.root / image)
        box, landmarks = (
            None if places is None or not np.isfinite(places[row]).all() else places[row].tolist()
            for places in (faces.boxes_xyxy, faces.landmarks)
        )
        if faces.aligned and data is not None:
            found.append(_resized(data))
        else:
            found.append(extract(data, pack, "central", box, landmarks))
    return found


def _embed(pack: Pack, fingerprint: str, flip: bool, faces: BenchmarkFaces) -> Embedded:
    recogniser = shared_recogniser(pack.recogniser, fingerprint)
    found = _crops(pack, faces)
    vectors = np.zeros((len(found), 1 + flip, recogniser.dim), np.float32)
    for row, face in enumerate(found):
        if face.crop:
            crop = (decode_crop(face.crop).transpose(2, 0, 1).astype(np.float32) - 127.5) / 127.5
            # One at a time: with some models, a vector depends on the others in its batch.
            for view, image in enumerate((crop, crop[..., ::-1])[: 1 + flip]):
                vectors[row, view] = recogniser.run(image[None].copy())[0]
    scores = np.array([1 if face.score is None else face.score for face in found], np.float32)
    return Embedded(vectors, scores, tuple(face.reason for face in found if face.reason))


def _chunks(faces: BenchmarkFaces) -> list[BenchmarkFaces]:
    """Cut the work into parts, unless so many photos are missing that the folder must be wrong."""
    paths = [] if faces.images.type == pa.large_binary() else faces.images.unique().to_pylist()
    missing = [path for path in paths if not os.path.isfile(os.path.join(faces.root, path))]
    if len(missing) > _MOST_MISSING * len(paths):
        raise UserError(
            f"{faces.root}: lacks {len(missing):,} of the {len(paths):,} listed photos, such as "
            f"{missing[0]}. Unpack all of the benchmark's images there, or give --embeddings."
        )
    return list(faces.chunks(PHOTOS_PER_CHUNK))


def benchmark_crops(
    faces: BenchmarkFaces, pack: Pack, workers: int | None = None
) -> Iterator[Extracted]:
    """Yield each face's encoded crop, or the reason why it has none."""
    chunks = _chunks(faces)
    with progress("Finding faces", len(faces), "photos") as advance:
        for found in map_chunks(partial(_crops, pack), chunks, workers):
            yield from found
            advance(len(found))


def embed_benchmark(
    faces: BenchmarkFaces, pack: Pack, flip: bool, workers: int | None = None
) -> Iterator[Embedded]:
    """Yield the faces' vectors in order, with those of their mirror images if `flip`."""
    work = partial(_embed, pack, pack.recogniser_fingerprint, flip)
    with progress("Embedding", len(faces), "photos") as advance:
        for embedded in map_chunks(work, _chunks(faces), workers):
            yield embedded
            advance(len(embedded.vectors))
