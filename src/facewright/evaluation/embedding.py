"""Turns a benchmark's faces into aligned crops and embeddings, a chunk at a time."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from facewright.arrays import CROP_SIZE, FloatArray
from facewright.data.crops import decode_crop, sound_crop
from facewright.data.images import BadImageError, decode_image
from facewright.evaluation.benchmark_faces import BenchmarkFaces, Embedded
from facewright.ingest.embeddings import shared_recogniser
from facewright.ingest.extract import PHOTOS_PER_CHUNK, Extracted, extract
from facewright.models.embed import Recogniser
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress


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
    if height == width == CROP_SIZE and np.array_equal(image, sound_crop(data)):  # type: ignore[arg-type]
        return Extracted(alignment="prealigned", crop=data)
    longer = max(height, width)
    method = cv2.INTER_AREA if longer > CROP_SIZE else cv2.INTER_CUBIC
    # Padded afterwards, or a long thin image would become a huge square.
    size_wh = [max(round(side * CROP_SIZE / longer), 1) for side in (width, height)]
    margins = [((CROP_SIZE - side) // 2, (CROP_SIZE + 1 - side) // 2) for side in size_wh[::-1]]
    crop = np.pad(cv2.resize(image, size_wh, interpolation=method), [*margins, (0, 0)])
    lossless = cv2.imencode(".png", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR))[1]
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


def embed_views(crops: Sequence[bytes | None], recogniser: Recogniser, flip: bool) -> FloatArray:
    """Give (faces, views, dim) vectors at their own lengths, and zeros where there is no crop."""
    vectors = np.zeros((len(crops), 1 + flip, recogniser.dim), np.float32)
    if decoded := {row: decode_crop(encoded) for row, encoded in enumerate(crops) if encoded}:
        pixels = np.stack(list(decoded.values())).transpose(0, 3, 1, 2).astype(np.float32)
        inputs = (pixels - 127.5) / 127.5
        for view, images in enumerate((inputs, inputs[..., ::-1])[: 1 + flip]):
            vectors[list(decoded), view] = recogniser.run(images)
    return vectors


def _embed(pack: Pack, fingerprint: str, flip: bool, faces: BenchmarkFaces) -> Embedded:
    recogniser, found = shared_recogniser(pack.recogniser, fingerprint), _crops(pack, faces)
    vectors = embed_views([face.crop for face in found], recogniser, flip)
    scores = np.array([1 if face.score is None else face.score for face in found], np.float32)
    return Embedded(vectors, scores, tuple(face.reason for face in found if face.reason))


def _chunks(faces: BenchmarkFaces) -> list[BenchmarkFaces]:
    faces.require_photos()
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
