"""The release: a candidate's pixels, with nothing that leads back to the source."""

from pathlib import Path

import numpy as np

from facewright.arrays import IntArray
from facewright.data.faceset import FaceSet, write_faceset
from facewright.data.ids import keyed_id
from facewright.deid.batches import bare_batch, spans

UNLINKABLE = "unlinkable"
"""A candidate's column that marks the faces which nothing may link to one another."""


def _fresh_ids(key: bytes, kind: str, ids: IntArray) -> IntArray:
    return np.array([keyed_id(key, "release", kind, str(old)) for old in ids], np.int64)


def write_release(candidate: FaceSet, key: bytes, out: Path) -> FaceSet:
    """Copy the audited crops, byte for byte, under ids and in an order that only `key` explains."""
    face_ids = _fresh_ids(key, "face", candidate.column("face_id").to_numpy())
    identities = _fresh_ids(key, "identity", candidate.identities)
    if UNLINKABLE in candidate.manifest.column_names:
        alone = _fresh_ids(key, "alone", face_ids)
        identities = np.where(candidate.column(UNLINKABLE), alone, identities)
    shuffled = np.argsort(face_ids)
    batches = (
        bare_batch(face_ids[rows], identities[rows], candidate.encoded(rows))
        for rows in (shuffled[part] for part in spans(len(candidate)))
    )
    return write_faceset(out, batches, shards=len(candidate.store.starts))
