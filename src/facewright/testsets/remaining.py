"""Counts the people whom a model was trained on and is tested on, by that model's own scores."""

from pathlib import Path

import numpy as np

from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.named_overlap import Protected, remove_tested
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.evaluation.result import REMAINING
from facewright.files import sha256
from facewright.ingest.embeddings import embed_faces
from facewright.testsets.prepared import spread_sample

FACES_PER_PERSON = 8
# Merged labels would count as one, and a moved face says nothing about its label.
_AS_LABELLED = CleanConfig(merge=False, move=False)


def count_remaining(
    training: FaceSet | None, people: FaceSet, model: Path, workers: int | None
) -> dict[str, float]:
    """Count the `training` identities with a face that matches one of the test `people`.

    Removal judged by a teacher. This judges afresh, with thresholds derived for `model`. There
    are no counts where the answer is unknown.
    """
    if training is None:
        return {}
    sample = training.select(spread_sample(training.identities, FACES_PER_PERSON))
    embeddings, digest = embed_faces(sample, model, workers), sha256(model)
    try:
        cast = clean_embeddings(embeddings, sample.identities, _AS_LABELLED, recogniser=digest)
    except UserError:  # the model cannot tell its training people apart, or they are too few
        return {}
    # Whatever this model makes of a face, it was trained on it.
    cast.decisions.record(np.flatnonzero(~cast.decisions.kept), Reason.UNVERIFIED)
    tested = Protected(embed_faces(people, model, workers), people.identities)
    found = remove_tested(embeddings, cast.decisions, tested, cast.calibration.metrics())
    matching = sample.identities[found.reasons == Reason.OVERLAP]
    return {
        REMAINING: len(np.unique(matching)),
        "overlap/training_people": len(np.unique(sample.identities)),
    }
