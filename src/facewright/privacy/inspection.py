"""What a pack's detector and recogniser see in a candidate, as it is encoded."""

from functools import partial
from typing import NamedTuple

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.data.faceset import CropStore, FaceSet
from facewright.deid.batches import spans
from facewright.deid.mask import blank_faces
from facewright.errors import UserError
from facewright.ingest.embeddings import shared_recogniser
from facewright.ingest.extract import shared_detector
from facewright.models.packs import Pack
from facewright.parallel import map_chunks
from facewright.progress import progress

_MARGIN = 28
"""An aligned crop is tighter than the photos that detectors are made for."""


class Inspection(NamedTuple):
    """Arrays that are row for row with the original faces."""

    released: Embeddings
    blanked: Embeddings
    """Of the originals with a grey face: what hair, outline and background give away."""
    detected: BoolArray


def _inspect(
    originals: CropStore,
    candidate: CropStore,
    pack: Pack,
    fingerprint: str,
    rows: tuple[IntArray, IntArray],
) -> Inspection:
    recogniser, detector = shared_recogniser(pack.recogniser, fingerprint), shared_detector(pack)
    crops = candidate.crops(rows[1])
    framed = np.pad(crops, ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0)))
    return Inspection(
        released=recogniser.embed(crops),
        blanked=recogniser.embed(blank_faces(originals.crops(rows[0]))),
        detected=np.array([detector.main_face(image) is not None for image in framed]),
    )


def _in_order_of(faces: FaceSet, candidate: FaceSet) -> FaceSet:
    wanted, found = (each.column("face_id").to_numpy() for each in (faces, candidate))
    if np.array_equal(np.sort(wanted), np.sort(found)):
        ordered = candidate.select(np.argsort(found)[np.argsort(np.argsort(wanted))])
        if np.array_equal(ordered.identities, faces.identities):
            return ordered
    raise UserError(
        f"{candidate.store.root}: this candidate was made from other faces or identities than "
        "those it is audited against. Make the candidate again."
    )


def inspect_candidate(
    faces: FaceSet, candidate: FaceSet, pack: Pack, workers: int | None
) -> Inspection:
    """Detect and embed every face of a candidate, and embed every original, blanked."""
    candidate = _in_order_of(faces, candidate)
    chunks = [(faces.rows[part], candidate.rows[part]) for part in spans(len(faces))]
    inspect = partial(_inspect, faces.store, candidate.store, pack, pack.recogniser_fingerprint)
    parts = []
    with progress("Inspecting the candidate", len(faces), "faces") as advance:
        for part in map_chunks(inspect, chunks, workers):
            parts.append(part)
            advance(len(part.detected))
    return Inspection(*map(np.concatenate, zip(*parts, strict=True)))
