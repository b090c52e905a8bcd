"""Gives labels to the faces of sources that have none."""

import hashlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, Embeddings
from facewright.data.faceset import FaceSet
from facewright.data.ids import keyed_id
from facewright.ingest.clusters import cluster_faces
from facewright.sources.config import MAIN

_ROWS_PER_BATCH = 4096


def without_labels(listing: pa.Table) -> BoolArray:
    """Mark the rows of sources in which no usable entry has a label."""
    labelled = pc.and_(pc.not_equal(listing["label"], ""), listing["reason"].is_null())
    sources = listing["source"].filter(labelled).unique()
    return ~np.asarray(pc.is_in(listing["source"], sources))


def _labels(faces: FaceSet, embeddings: Embeddings, salt: bytes) -> pa.Array:
    """Name each cluster after one of its crops, which stays the same as most others come and go."""
    labels = np.array(faces.column("label").to_pylist(), object)
    wanted = np.flatnonzero((labels == "") & embeddings.any(axis=1))
    sources = faces.column("source").take(wanted)
    for source in sources.unique().to_pylist():
        rows = wanted[np.asarray(pc.equal(sources, source))]
        anchors, owners = np.unique(cluster_faces(embeddings[rows]).anchors, return_inverse=True)
        hashes = (hashlib.sha256(crop).hexdigest() for crop in faces.encoded(rows[anchors]))
        prefix = "" if source == MAIN else f"{source}:"
        names = [f"{prefix}cluster_{keyed_id(salt, 'cluster', crop):016x}" for crop in hashes]
        labels[rows] = np.array(names, object)[owners]
    return pa.array(labels, pa.string())


def with_cluster_labels(faces: FaceSet, embeddings: Embeddings, salt: bytes) -> Iterator[pa.Table]:
    """Yield the inputs of a one-shard FaceSet with their crops, each face now with a label."""
    labels, done = _labels(faces, embeddings, salt), 0
    for start in range(0, len(faces.manifest), _ROWS_PER_BATCH):
        batch = faces.manifest[start : start + _ROWS_PER_BATCH].drop_columns("shard")
        has_face = np.asarray(batch["reason"].is_null())
        rows = done + np.arange(has_face.sum())
        done += len(rows)
        places = pa.array(np.cumsum(has_face) - 1, mask=~has_face)
        label = pc.coalesce(labels.take(rows).take(places), batch["label"])
        # A face is left without a label only if its crop could not be embedded.
        corrupt = pc.and_(has_face, pc.equal(label, ""))
        columns = {
            "label": label,
            "model_labelled": pc.not_equal(label, batch["label"]),
            "reason": pc.if_else(corrupt, "corrupt", batch["reason"]),
            "crop": pa.array(faces.encoded(rows), pa.large_binary()).take(places),
        }
        yield pa.table({name: batch[name] for name in batch.column_names} | columns)
