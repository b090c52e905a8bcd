"""One round of CAST: calibrate the teacher, then clean within labels and between them."""

from typing import NamedTuple

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.cleaning.calibrated import clean_calibrated
from facewright.cleaning.calibration import Calibration
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.duplicates import Photos
from facewright.cleaning.overrides import NO_OVERRIDES, Overrides
from facewright.cleaning.paper import clean_as_published
from facewright.cleaning.round import Round
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.similarity.blocks import BLOCK
from facewright.similarity.order import content_order


class CastRound(NamedTuple):
    """What a round decided, and the thresholds that it used."""

    decisions: Decisions
    calibration: Calibration


def cast_round(
    faces: FaceSet,
    embeddings: Embeddings,
    roles: IntArray,
    config: CleanConfig,
    round_number: int,
    previous: Decisions | None,
    *,
    recogniser: str | None = None,
    overrides: Overrides = NO_OVERRIDES,
) -> CastRound:
    """Clean a FaceSet from its raw labels. Held-out faces keep their `previous` decisions."""
    return clean_embeddings(
        embeddings,
        faces.identities,
        config,
        photos=Photos.of(faces),
        roles=roles,
        round_number=round_number,
        previous=previous,
        recogniser=recogniser,
        overrides=overrides,
    )


def clean_embeddings(
    embeddings: Embeddings,
    labels: IntArray,
    config: CleanConfig,
    *,
    photos: Photos | None = None,
    roles: IntArray | None = None,
    round_number: int = 1,
    previous: Decisions | None = None,
    recogniser: str | None = None,
    overrides: Overrides = NO_OVERRIDES,
) -> CastRound:
    """Clean labelled unit vectors, which are read a label at a time and may be memory-mapped.

    Thresholds come from the TRAIN faces (all, without `roles`) or, if those are too few, from any
    stored for the `recogniser`'s fingerprint. No face or label crosses from one role to another.
    Without `photos`, a duplicate is compared with a row number. The order of the rows decides
    nothing but which of two equal vectors stays.
    """
    corrupt = _zero_rows(embeddings, len(labels))
    # A slice of a plain array takes a fraction of the time of one of an np.memmap.
    embeddings, labels = np.asarray(embeddings), overrides.labels(labels)
    decisions = Decisions.undecided(labels, round_number)
    decisions.record(np.flatnonzero(corrupt), Reason.CORRUPT)
    overrides.apply(decisions)
    training = np.ones(len(labels), np.bool_) if roles is None else roles == Role.TRAIN
    sides = [training]
    if roles is not None and previous is None:
        sides += [roles == role for role in np.unique(roles[~training])]
    work = Round(embeddings, labels, content_order(embeddings), sides, decisions, config, overrides)
    if config.paper:
        calibration = clean_as_published(work, config.paper, round_number)
    else:
        calibration = clean_calibrated(work, photos, recogniser)
    decisions.unverify_small_identities()
    if previous is not None:
        decisions.restore(previous, where=~training)
    return CastRound(decisions, calibration)


def _zero_rows(embeddings: Embeddings, faces: int) -> BoolArray:
    """Mark the vectors that are all zeros, and refuse any other that is not of unit length."""
    if embeddings.ndim != 2 or len(embeddings) != faces or embeddings.dtype != np.float32:
        raise UserError(
            f"Expected float32 embeddings of shape ({faces}, dim), a row for each label, but got "
            f"{embeddings.dtype} of shape {embeddings.shape}. Embed the same faces again."
        )
    zero = np.empty(faces, np.bool_)
    for start in range(0, faces, BLOCK):
        block = embeddings[start : start + BLOCK]
        norms = np.sqrt(np.vecdot(block, block))
        zero[start : start + BLOCK] = norms == 0
        fine = (np.abs(norms - 1) < 1e-2) | (norms == 0)
        if not fine.all():
            raise UserError(
                f"Embedding {start + fine.argmin()} has length {norms[fine.argmin()]:.3g}, not 1. "
                "Normalise the rows, and check that the recogniser gives finite numbers."
            )
    return zero
