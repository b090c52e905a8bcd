"""A round of CAST with thresholds that follow from the teacher's scores."""

from dataclasses import asdict

import numpy as np

from facewright.cleaning.calibration import Calibration
from facewright.cleaning.config import MIN_LABELS
from facewright.cleaning.duplicates import CopyFinder, Photos
from facewright.cleaning.inter_class import move_faces
from facewright.cleaning.intra_class import clean_labels
from facewright.cleaning.round import Round
from facewright.cleaning.stored import Stored, stored_if_needed
from facewright.cleaning.thresholds import PairScores, calibrate_labels, calibrate_matches


def _strangers(work: Round, recogniser: str | None) -> float:
    """Give the median cosine of strangers, or stop if the teacher takes them for one person."""
    sample = work.training_groups()
    stored = stored_if_needed(len(sample), recogniser, work.config)
    # Two labels may well be one person.
    if stored and len(sample) < MIN_LABELS:
        return stored.labels.strangers
    scores = PairScores.of(work.embeddings, sample)
    strangers = float(np.median(scores.across))
    if not scores.stand_out or (stored and strangers >= stored.labels.neighbour):
        raise scores.alike()
    return stored.labels.strangers if stored else strangers


def clean_calibrated(work: Round, photos: Photos | None, recogniser: str | None) -> Calibration:
    """Drop copies, cluster each label, merge labels and move faces."""
    embeddings, decisions, config = work.embeddings, work.decisions, work.config
    # Copies go first: a stranger with two copies would be a cluster.
    finder = CopyFinder.calibrated(embeddings, _strangers(work, recogniser), photos, config)
    finder.drop_copies(work.groups(fewest=2), decisions)

    sample = work.training_groups()
    stored = stored_if_needed(len(sample), recogniser, config)
    basis = stored or calibrate_labels(embeddings, sample, config)
    same_person = basis.labels.same_person
    clean_labels(embeddings, work.groups(), decisions, basis.labels, config)

    centres = work.centres(same_person)
    if isinstance(basis, Stored):
        matches, evidence = basis.matches, [PairScores.of(embeddings, sample).evidence("neighbour")]
    else:
        matches, rivals = calibrate_matches(embeddings, centres[0], basis)
        evidence = [*basis.evidence, rivals]
    work.merge(centres, matches, same_person)
    for side in work.sides if config.move else ():
        where = side & decisions.verified
        owners = centres.pop(0).revised(embeddings, decisions.identities, where, same_person)
        move_faces(embeddings, side, owners, decisions, matches.move, same_person)
    thresholds = asdict(basis.labels) | asdict(matches)
    if len(sample) >= config.min_people:
        return Calibration(thresholds, evidence, "derived")
    return Calibration(thresholds, evidence, "stored" if stored else "rough")
