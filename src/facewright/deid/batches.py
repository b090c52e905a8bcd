"""The pieces in which faces are read, and candidates and releases are written."""

import pyarrow as pa

from facewright.arrays import IntArray
from facewright.errors import UserError

_FACES_PER_BATCH = 200


def spans(faces: int) -> list[slice]:
    """Cut this many faces into batches, the same way for any number of workers."""
    if not faces:
        raise UserError("There are no faces to de-identify. Check what ingest and cleaning kept.")
    return [slice(start, start + _FACES_PER_BATCH) for start in range(0, faces, _FACES_PER_BATCH)]


def bare_batch(face_ids: IntArray, identities: IntArray, crops: list[bytes]) -> pa.Table:
    """Make FaceSet rows that hold two ids and a crop, and nothing of the source."""
    return pa.table(
        {
            "face_id": face_ids,
            "identity_id": identities,
            "crop": pa.array(crops, pa.large_binary()),
            "reason": pa.nulls(len(crops), pa.string()),
        }
    )
