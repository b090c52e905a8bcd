"""Counts the people whom a model was trained on and is tested on, by that model's own scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.named_overlap import Protected, remove_tested
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.evaluation.result import REMAINING, UNKNOWN, Result
from facewright.files import sha256
from facewright.ingest.embeddings import embed_faces
from facewright.testsets.prepared import spread_sample

_FACES_PER_PERSON = 8
# Merged labels would count as one, and a moved face says nothing about its label.
_AS_LABELLED = CleanConfig(merge=False, move=False)


def unknown_overlap(result: Result) -> Result:
    """Say that nobody can tell whether the model has seen the test people."""
    return replace(result, estimates=result.estimates | {REMAINING: UNKNOWN})


def with_remaining(
    result: Result, training: FaceSet | None, people: FaceSet, model: Path, workers: int | None
) -> Result:
    """Add the number of `training` identities with a face that matches one of the test `people`.

    Removal judged by a teacher. This judges afresh, with thresholds derived for `model`.
    """
    if training is None:
        return unknown_overlap(result)
    sample = training.select(spread_sample(training.identities, _FACES_PER_PERSON))
    embeddings, digest = embed_faces(sample, model, workers), sha256(model)
    try:
        cast = clean_embeddings(embeddings, sample.identities, _AS_LABELLED, recogniser=digest)
    except UserError:  # the model cannot tell its training people apart, or they are too few
        return unknown_overlap(result)
    # Whatever this model makes of a face, it was trained on it.
    cast.decisions.record(np.flatnonzero(~cast.decisions.kept), Reason.UNVERIFIED)
    tested = Protected(embed_faces(people, model, workers), people.identities)
    found = remove_tested(embeddings, cast.decisions, tested, cast.calibration.metrics())
    matching = sample.identities[found.reasons == Reason.OVERLAP]
    counts = {
        REMAINING: len(np.unique(matching)),
        "overlap/training_people": len(np.unique(sample.identities)),
    }
    return replace(result, figures=result.figures | counts)
