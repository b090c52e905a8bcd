"""One round of CAST: calibrate the teacher, then clean within labels and between them."""

from typing import NamedTuple

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.cleaning.calibration import Calibration
from facewright.cleaning.centres import Centres
from facewright.cleaning.config import MIN_FACES, CleanConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.duplicates import CopyFinder, Photos
from facewright.cleaning.inter_class import merge_labels, move_faces
from facewright.cleaning.intra_class import clean_labels
from facewright.cleaning.split import Role
from facewright.cleaning.thresholds import calibrate_labels, calibrate_matches, require_labels
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.similarity.blocks import BLOCK
from facewright.similarity.groups import Groups
from facewright.similarity.order import content_order, groups_in_order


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
) -> CastRound:
    """Clean labelled unit vectors, which are read a label at a time and may be memory-mapped.

    Thresholds come from the TRAIN faces (all, without `roles`), and no face or label crosses from
    one role to another. Without `photos`, a duplicate is compared with a row number. The order of
    the rows decides nothing but which of two equal vectors stays.
    """
    corrupt = _zero_rows(embeddings, len(labels))
    order = content_order(embeddings)
    roles = np.full(len(labels), Role.TRAIN) if roles is None else roles
    training = roles == Role.TRAIN
    decisions = Decisions.undecided(labels, round_number)
    decisions.record(np.flatnonzero(corrupt), Reason.CORRUPT)
    to_clean = np.ones_like(training) if previous is None else training

    def checkable(where: BoolArray, fewest: int = MIN_FACES) -> Groups:
        return groups_in_order(labels, where & decisions.kept, order, fewest)

    # Copies go first: a stranger with two copies would be a cluster.
    raw = checkable(training)
    require_labels(len(raw), "photos")
    finder = CopyFinder.calibrated(embeddings, raw, photos, config)
    finder.drop_copies(checkable(to_clean, fewest=2), decisions)

    within = calibrate_labels(embeddings, checkable(training), config.min_samples)
    clean_labels(embeddings, checkable(to_clean), decisions, within.thresholds, config.min_samples)

    sides = [roles == role for role in np.unique(roles[to_clean])]
    centres = [
        Centres.of(embeddings, labels, side & decisions.verified, within.thresholds.same_person)
        for side in sides
    ]
    calibration = calibrate_matches(embeddings, centres[Role.TRAIN], within)
    for side, its_centres in zip(sides, centres, strict=True):
        if config.merge:
            merge_labels(its_centres, decisions, calibration)
        if config.move:
            move_faces(embeddings, side, decisions, calibration)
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
        norms = np.linalg.norm(embeddings[start : start + BLOCK], axis=1)
        zero[start : start + BLOCK] = norms == 0
        fine = (np.abs(norms - 1) < 1e-2) | (norms == 0)
        if not fine.all():
            raise UserError(
                f"Embedding {start + fine.argmin()} has length {norms[fine.argmin()]:.3g}, not 1. "
                "Normalise the rows, and check that the recogniser gives finite numbers."
            )
    return zero
