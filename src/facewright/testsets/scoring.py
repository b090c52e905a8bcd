"""Scores any recogniser on a prepared test set."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from facewright.arrays import FloatArray, IntArray
from facewright.data.faceset import CropStore, FaceSet
from facewright.evaluation.benchmark_faces import Embedded
from facewright.evaluation.config import EvaluateConfig, Pooling
from facewright.evaluation.embedding import embed_views
from facewright.evaluation.ijb import score_ijb
from facewright.evaluation.masked import embed_masked
from facewright.evaluation.pair_lists import PairList
from facewright.evaluation.pairs import score_pair_list
from facewright.evaluation.result import Result
from facewright.evaluation.templates import pool_templates
from facewright.files import sha256
from facewright.ingest.embeddings import embed_faces, shared_recogniser
from facewright.ingest.extract import PHOTOS_PER_CHUNK
from facewright.parallel import map_chunks
from facewright.progress import progress
from facewright.similarity.blocks import spans
from facewright.testsets.labelled import LabelledSet, score_set
from facewright.testsets.prepared import PreparedSet


def _stored_rows(faces: FaceSet) -> IntArray:
    """Give each listed face's row among the crops, or -1."""
    found = np.asarray(faces.manifest["reason"].is_null())
    return np.where(found, found.cumsum() - 1, -1)


def _embed(store: CropStore, model: Path, digest: str, flip: bool, rows: IntArray) -> FloatArray:
    stored = iter(store.encoded(rows[rows >= 0]))
    crops = [next(stored) if row >= 0 else None for row in rows]
    return embed_views(crops, shared_recogniser(model, digest), flip)


def _embedded(faces: FaceSet, model: Path, flip: bool, workers: int | None) -> Iterator[Embedded]:
    rows, scores = _stored_rows(faces), faces.manifest["score"].fill_null(1).to_numpy()
    parts = list(spans(0, len(rows), PHOTOS_PER_CHUNK))
    work = partial(_embed, faces.store, model.absolute(), sha256(model), flip)
    with progress("Embedding", len(rows), "faces") as advance:
        found = map_chunks(work, [rows[part] for part in parts], workers)
        for part, vectors in zip(parts, found, strict=True):
            yield Embedded(vectors, scores[part])
            advance(len(vectors))


def _score_labelled(
    faces: FaceSet, labelled: LabelledSet, model: Path, config: EvaluateConfig, workers: int | None
) -> Result:
    rows, found, masked = _stored_rows(faces), embed_faces(faces, model, workers), None
    embeddings = np.zeros((len(rows), found.shape[1]), np.float32)
    embeddings[rows >= 0] = found
    if config.synthetic_masks:
        masked = embed_masked(faces.store, rows, labelled.identities, model, workers)
    return score_set(labelled, embeddings, config, masked)


def score_prepared(
    prepared: PreparedSet,
    model: Path,
    pooling: Pooling,
    config: EvaluateConfig,
    workers: int | None = None,
) -> Result:
    """Embed the stored crops and score them. Of `pooling`, a pair list takes only `flip`."""
    faces, protocol = prepared.faces, prepared.protocol
    if isinstance(protocol, LabelledSet):
        result = _score_labelled(faces, protocol, model, config, workers)
    elif isinstance(protocol, PairList):
        result = score_pair_list(protocol, _embedded(faces, model, pooling.flip, workers), config)
    else:
        vectors = _embedded(faces, model, pooling.flip, workers)
        result = score_ijb(protocol, pool_templates(protocol, vectors, pooling), config)
    result.figures.update({f"failures/{why}": count for why, count in faces.dropped().items()})
    result.about.update(recogniser=sha256(model))
    return result
