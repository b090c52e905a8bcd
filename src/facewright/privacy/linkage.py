"""How well a recogniser links one version of some faces to the originals, a block at a time."""

from dataclasses import dataclass

import numpy as np

from facewright.arrays import Embeddings, FloatArray, IntArray
from facewright.evaluation.impostors import RankCounter
from facewright.evaluation.rates import allowed_errors, threshold_at
from facewright.privacy.shares import Shares
from facewright.similarity.blocks import cross_blocks
from facewright.similarity.groups import Groups

_SAMPLE = 2000


@dataclass(frozen=True)
class Linkage:
    """What each probe has in common with the originals. NaN: its person has no other photo."""

    genuine: FloatArray
    """The scores of all pairs of a probe and another photo of the same person, ascending."""
    usual: Shares
    """(faces,) each probe's mean score in those pairs."""
    matched: Shares
    """(faces,) the share of those pairs that match."""
    first: Shares
    """(faces,) 1 where one of them scores above every stranger, else 0."""
    own_photo: Shares
    """(faces,) 1 where the probe matches the original in its own row, else 0."""
    nearest_stranger: FloatArray
    """(faces,) the best score against anybody else."""


def impostor_pairs(identities: IntArray) -> int:
    """Count the pairs of a probe and an original of different people."""
    sizes = np.unique(identities, return_counts=True)[1]
    return len(identities) ** 2 - int(sizes @ sizes)


def usable_rate(wanted: float, identities: IntArray) -> float:
    """Give `wanted`, or the smallest rate that lets one impostor pair through if that is larger."""
    pairs = impostor_pairs(identities)
    return wanted if allowed_errors(wanted, pairs) else 1 / max(pairs, 1)


def match_threshold(embeddings: Embeddings, identities: IntArray, rate: float) -> float:
    """Give the score that `rate` of strangers' pairs exceed, among a sample of real faces."""
    some = slice(None, None, len(identities) // _SAMPLE + 1)
    scores = (embeddings[some] @ embeddings[some].T)[identities[some, None] != identities[some]]
    return threshold_at(scores, usable_rate(rate, identities[some])) or 1


def _genuine_pairs(
    probes: Embeddings, originals: Embeddings, identities: IntArray
) -> tuple[FloatArray, IntArray]:
    """Give the same-person scores in ascending order, and the (2, pairs) rows behind them."""
    scores, places = [], []
    for rows in Groups.of(identities, np.ones(len(identities), bool)):
        for block in cross_blocks(probes[rows], originals[rows]):
            scores.append(block.scores.ravel())
            both = np.meshgrid(rows[block.rows], rows[block.columns], indexing="ij")
            places.append(np.reshape(both, (2, -1)))
    genuine = np.concatenate(scores)
    order = np.argsort(genuine, kind="stable")
    return genuine[order], np.hstack(places)[:, order]


def link(probes: Embeddings, originals: Embeddings, identities: IntArray, rate: float) -> Linkage:
    """Compare every probe with every original. Both are row for row with `identities`.

    The threshold lets `rate` of these very probes' impostor pairs through, as someone who knew
    the method would set it.
    """
    genuine, (owners, partners) = _genuine_pairs(probes, originals, identities)
    allowed = allowed_errors(rate, impostor_pairs(identities))
    counter = RankCounter(genuine, allowed)
    stranger = np.full(len(probes), -np.inf, np.float32)
    for block in cross_blocks(probes, originals):
        block.scores[identities[block.rows, None] == identities[block.columns]] = -np.inf
        counter.add(block.scores)
        stranger[block.rows] = np.maximum(stranger[block.rows], block.scores.max(axis=1))

    matches, other = counter.counts() <= allowed, owners != partners
    pairs = np.bincount(owners, other)

    def mean(values: FloatArray | np.ndarray) -> Shares:
        return np.where(pairs, np.bincount(owners, values * other) / np.maximum(pairs, 1), np.nan)

    return Linkage(
        genuine=genuine[other],
        usual=mean(genuine),
        matched=mean(matches),
        first=np.ceil(mean(genuine > stranger[owners])),
        own_photo=np.bincount(owners, matches & ~other).astype(np.float64),
        nearest_stranger=stranger,
    )
