"""A round of CAST with thresholds that follow from the teacher's scores."""

from dataclasses import asdict

import numpy as np

from facewright.cleaning.calibration import Calibration
from facewright.cleaning.duplicates import CopyFinder, Photos
from facewright.cleaning.inter_class import move_faces
from facewright.cleaning.intra_class import clean_labels
from facewright.cleaning.round import Round
from facewright.cleaning.stored import Stored, stored_if_needed
from facewright.cleaning.thresholds import calibrate_labels, calibrate_matches, scores_across_labels


def _drop_copies(work: Round, photos: Photos | None, recogniser: str | None) -> None:
    sample = work.training_groups()
    if stored := stored_if_needed(len(sample), recogniser, work.config):
        strangers = stored.labels.strangers
    else:
        strangers = float(np.median(scores_across_labels(work.embeddings, sample)))
    finder = CopyFinder.calibrated(work.embeddings, strangers, photos, work.config)
    finder.drop_copies(work.groups(fewest=2), work.decisions)


def clean_calibrated(work: Round, photos: Photos | None, recogniser: str | None) -> Calibration:
    """Drop copies, cluster each label, merge labels and move faces."""
    embeddings, decisions, config = work.embeddings, work.decisions, work.config
    # Copies go first: a stranger with two copies would be a cluster.
    _drop_copies(work, photos, recogniser)

    sample = work.training_groups()
    stored = stored_if_needed(len(sample), recogniser, config)
    basis = stored or calibrate_labels(embeddings, sample, config)
    same_person = basis.labels.same_person
    clean_labels(embeddings, work.groups(), decisions, basis.labels, config)

    centres = work.centres(same_person)
    if isinstance(basis, Stored):
        matches, evidence = basis.matches, basis.evidence(embeddings, sample)
    else:
        matches, rivals = calibrate_matches(embeddings, centres[0], basis)
        evidence = [*basis.evidence, rivals]
    work.merge(centres, matches, same_person)
    for side in work.sides if config.move else ():
        where = side & decisions.verified
        owners = centres.pop(0).revised(embeddings, decisions.identities, where, same_person)
        move_faces(embeddings, side, owners, decisions, matches.move, same_person)
    thresholds = asdict(basis.labels) | asdict(matches)
    return Calibration(thresholds, evidence, "stored" if stored else "derived")
