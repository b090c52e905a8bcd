"""Cleaning between labels: merge those of one person, and move faces to their owner."""

from itertools import product, starmap

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.cleaning.calibration import MatchThresholds
from facewright.cleaning.centres import Centres, reliability
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.overrides import Overrides
from facewright.progress import progress
from facewright.similarity.search import Pairs, nearest, pairs_above

# The share of two centres' squared sampling error by which their score may fall short by chance.
_SIZE_ALLOWANCE = 0.3


def _allowance(first: IntArray, second: IntArray, same: float) -> FloatArray:
    """Give how far chance moves the score of two centres of these sizes."""
    return np.asarray(_SIZE_ALLOWANCE * (1 - same) / same * (1 / first + 1 / second), np.float32)


def _merge_thresholds(
    first: IntArray, second: IntArray, matches: MatchThresholds, same_person: float
) -> FloatArray:
    """Give the score above which centres of these sizes are one person."""
    lowest = (matches.look_alike + matches.merge) / 2
    lowered = matches.merge - _allowance(first, second, same_person)
    return np.asarray(np.maximum(lowered, lowest), np.float32)


def merge_labels(
    centres: Centres,
    decisions: Decisions,
    matches: MatchThresholds,
    same_person: float,
    overrides: Overrides,
    *,
    chain: bool = False,
) -> None:
    """Merge labels that are one person into the largest; of two that may be, drop the smaller.

    A label joins others only if it matches every one of them, so look-alikes cannot chain. With
    `chain`, one match is enough. Labels that a person keeps apart neither join nor drop each other.
    """
    vectors, groups, sizes = centres.vectors, centres.groups, centres.groups.sizes
    look_alike = matches.look_alike
    pairs = pairs_above(vectors, look_alike)
    # Under a weak teacher, chance alone can carry small centres from look-alikes to a full match.
    telling = _allowance(sizes[pairs.first], sizes[pairs.second], same_person) < 1 - look_alike
    pairs = Pairs(pairs.first[telling], pairs.second[telling], pairs.scores[telling])
    close = list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))
    # Each centre's set of labels, largest first.
    people = {centre: (centre,) for pair in close for centre in pair}

    def apart(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
        labels = product(groups.labels[list(one)].tolist(), groups.labels[list(other)].tolist())
        return any(starmap(overrides.apart, labels))

    for first, second in close:
        if people[first] == people[second] or apart(people[first], people[second]):
            continue
        left, right = np.array(people[first]), np.array(people[second])
        needed = _merge_thresholds(sizes[left, None], sizes[right], matches, same_person)
        matched = vectors[left] @ vectors[right].T > needed
        if matched.any() if chain else matched.all():
            joined = sorted(people[first] + people[second], key=lambda at: (-sizes[at], at))
            people.update(dict.fromkeys(joined, tuple(joined)))

    for centre, (largest, *_) in people.items():
        if centre != largest:
            score = float(vectors[centre] @ vectors[largest])
            needed = _merge_thresholds(sizes[centre], sizes[largest], matches, same_person)
            decisions.record(groups[centre], Reason.MERGED, score, needed, groups.labels[largest])

    dropped: set[tuple[int, ...]] = set()
    for (first, second), score in zip(close, pairs.scores, strict=True):
        rivals = {people[first], people[second]} - dropped
        if len(rivals) == 2 and not apart(*rivals):
            smaller, larger = sorted(rivals, key=lambda of: (sizes[list(of)].sum(), of))
            dropped.add(smaller)
            rows = np.concatenate([groups[centre] for centre in smaller])
            decisions.record(rows, Reason.AMBIGUOUS, score, look_alike, groups.labels[larger[0]])


def move_faces(
    embeddings: Embeddings,
    where: BoolArray,
    centres: Centres,
    decisions: Decisions,
    threshold: float,
    same_person: float,
) -> None:
    """Give a face that fits its label badly to the one other person whom it matches."""
    if not len(centres):
        return
    doubtful = np.isin(decisions.reasons, (Reason.OUTLIER, Reason.NO_CLUSTER))
    doubtful |= (decisions.reasons == Reason.KEPT) & (decisions.scores < threshold)
    rows = np.flatnonzero(where & doubtful)
    own = centres.places(decisions.identities[rows])
    with progress("Finding owners", len(rows), "faces") as advance:
        best = nearest(
            embeddings, centres.vectors, skip=own, rows=rows, above=threshold, advance=advance
        )
    # A small centre is lengthened on trust. But a few poor photos attract other poor photos, such
    # as hidden faces, so a new owner has to match without that help.
    needed = threshold / reliability(centres.groups.sizes[best.rows], same_person)
    certain = (best.scores > needed) & (best.runner_up_scores <= threshold)
    owners = centres.groups.labels[best.rows[certain]]
    decisions.record(rows[certain], Reason.MOVED, best.scores[certain], needed[certain], owners)
