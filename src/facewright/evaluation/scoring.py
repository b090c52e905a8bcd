"""One pass over all pairs of a labelled set, which keeps what every error rate needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facewright.arrays import Embeddings, FloatArray, IntArray
from facewright.evaluation.impostors import ImpostorSample, ImpostorSampler, RankCounter
from facewright.evaluation.rates import allowed_errors
from facewright.progress import progress
from facewright.similarity.blocks import triangle_blocks

HIGHEST_FMR = 0.1


@dataclass(frozen=True)
class PairScores:
    """All pairs of a set, reduced. People are numbered from 0 in the order of their ids."""

    faces_per_person: IntArray
    missing_faces: int
    genuine: FloatArray
    """Ascending. Minus infinity where a face is missing."""
    owners: IntArray
    """The person of each genuine pair."""
    outranked_by: IntArray
    """The impostor pairs that score at least as high as each genuine pair."""
    impostor_pairs: int
    impostors: ImpostorSample

    @property
    def pairs_per_person(self) -> IntArray:
        """Count each person's genuine pairs."""
        return self.faces_per_person * (self.faces_per_person - 1) // 2

    def false_non_matches(self, rates: Sequence[float]) -> IntArray:
        """Count the genuine pairs refused at each FMR up to `HIGHEST_FMR`: the first so many."""
        allowed = [allowed_errors(rate, self.impostor_pairs) for rate in rates]
        return np.array([np.count_nonzero(self.outranked_by > most) for most in allowed], np.int64)

    def share_refused(self, counts: IntArray, weights: FloatArray) -> NDArray[np.float64]:
        """Give the share of genuine pairs in the first `counts`, weighing each by its person."""
        refused = weights.take(self.owners[: counts.max(initial=0)])
        sums = np.array([refused[:count].sum() for count in counts], np.float64)
        return np.minimum(sums / float(weights @ self.pairs_per_person), 1)


def _genuine_pairs(
    embeddings: Embeddings, people: IntArray, faces_per_person: IntArray
) -> tuple[FloatArray, IntArray]:
    pairs = faces_per_person * (faces_per_person - 1) // 2
    scores = np.full(pairs.sum(), -np.inf, np.float32)
    starts = np.searchsorted(people, np.arange(len(pairs) + 1))
    for person, at in zip(np.flatnonzero(pairs), (pairs.cumsum() - pairs)[pairs > 0], strict=True):
        for block in triangle_blocks(embeddings[starts[person] : starts[person + 1]]):
            found = block.scores[block.scores > -np.inf]
            scores[at : at + len(found)] = found
            at += len(found)
    order = np.argsort(scores, kind="stable")
    return scores[order], np.repeat(np.arange(len(pairs)), pairs)[order]


def score_pairs(embeddings: Embeddings, identities: IntArray) -> PairScores:
    """Score every pair. A row that is zero or not finite has no face, and matches nothing."""
    if embeddings.ndim != 2 or identities.shape != embeddings.shape[:1]:
        raise ValueError(
            f"expected an identity per embedding, got {identities.shape} and {embeddings.shape}"
        )
    _, people, faces_per_person = np.unique(identities, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(embeddings.any(axis=1) & np.isfinite(embeddings).all(axis=1))
    # In order of person, genuine pairs fall only in the blocks along the diagonal.
    rows = rows[np.argsort(people[rows], kind="stable")]
    embeddings, people = np.asarray(embeddings[rows], np.float32), people[rows]
    genuine, owners = _genuine_pairs(embeddings, people, faces_per_person)
    impostor_pairs = len(identities) * (len(identities) - 1) // 2 - len(genuine)

    counter = RankCounter(genuine, allowed_errors(HIGHEST_FMR, impostor_pairs))
    sampler = ImpostorSampler(impostor_pairs)
    with progress("Comparing", len(rows) * (len(rows) - 1) // 2, "pairs") as advance:
        for block in triangle_blocks(embeddings):
            left, right = people[block.rows], people[block.columns]
            if left[-1] >= right[0]:
                block.scores[left[:, None] == right] = -np.inf
            counter.add(block.scores)
            sampler.add(block)
            diagonal = block.rows == block.columns
            advance(len(left) * (len(left) - 1) // 2 if diagonal else block.scores.size)
    return PairScores(
        faces_per_person=faces_per_person,
        missing_faces=len(identities) - len(rows),
        genuine=genuine,
        owners=owners,
        outranked_by=counter.counts(),
        impostor_pairs=impostor_pairs,
        impostors=sampler.sample(people),
    )
