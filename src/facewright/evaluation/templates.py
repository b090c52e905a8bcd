"""Pools the faces of a template into one vector, as InsightFace's IJB procedure does."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from facewright.arrays import Embeddings, FloatArray, IntArray
from facewright.evaluation.benchmark_faces import Embedded
from facewright.evaluation.config import Pooling
from facewright.evaluation.ijb_lists import IjbProtocol
from facewright.similarity.blocks import BLOCK, spans
from facewright.similarity.vectors import normalise


class Templates(NamedTuple):
    """Pooled templates, and what was really done to pool them."""

    vectors: Embeddings
    """Zero for a template with no usable face, which fails to enrol."""
    failed_faces: int
    reasons: Counter[str]
    pooling: Pooling


def _shares(templates: IntArray, media: IntArray) -> FloatArray:
    """Weight faces so that a video's hundreds of frames count as one photo."""
    keys = (templates << 32) + media
    _, medium, frames = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(1 / frames[medium], np.float32)


def pool_templates(protocol: IjbProtocol, faces: Iterable[Embedded], pooling: Pooling) -> Templates:
    """Reduce the faces' vectors, as they stream past in order, to a unit vector per template."""
    shares = _shares(protocol.templates, protocol.media)
    sums, done, failed, reasons = np.empty(0, np.float32), 0, 0, Counter[str]()
    for views, detected, why in faces:
        rows = slice(done, done := done + len(views))
        scores = detected if protocol.detector_scores is None else protocol.detector_scores[rows]
        flip = pooling.flip and views.shape[1] > 1
        vectors = views[:, 0] + views[:, 1] if flip else views[:, 0]
        with np.errstate(over="ignore", invalid="ignore"):
            lengths = np.sqrt(np.vecdot(vectors, vectors))
        usable = np.flatnonzero(np.isfinite(lengths) & (lengths > 0))
        weights = shares[rows][usable] / (1 if pooling.norm else lengths[usable])
        if scores is None or not pooling.detector_score:
            scores = np.ones(len(views), np.float32)
            pooling = pooling.model_copy(update={"detector_score": False})
        present, places = np.unique(protocol.templates[rows][usable], return_inverse=True)
        weighting = csr_array(
            (weights * scores[usable], (places, usable)), shape=(len(present), len(views))
        )
        if not sums.size:
            sums = np.zeros((len(protocol.people), vectors.shape[1]), np.float32)
            pooling = pooling.model_copy(update={"flip": flip})
        sums[present] += weighting @ vectors
        failed += len(views) - len(usable)
        reasons.update(why)
    if done != len(shares):
        raise ValueError(f"expected the vectors of {len(shares)} faces, got {done}")
    for span in spans(0, len(sums), BLOCK):
        sums[span] = normalise(sums[span].astype(np.float64))
    return Templates(sums, failed, reasons, pooling)
