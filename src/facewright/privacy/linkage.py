"""How well a recogniser links one version of some faces to the originals, a block at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facewright.arrays import Embeddings, FloatArray, IntArray
from facewright.evaluation.impostors import RankCounter
from facewright.evaluation.rates import allowed_errors
from facewright.progress import progress
from facewright.similarity.blocks import cross_blocks
from facewright.similarity.groups import Groups

Shares = NDArray[np.float64]


@dataclass(frozen=True)
class Linkage:
    """What each probe has in common with the originals. A share is NaN where it has no pairs."""

    genuine: FloatArray
    """The scores of all pairs of a probe and an original of the same person, ascending."""
    usual: Shares
    """(faces,) each probe's mean score in those pairs."""
    matched: Shares
    """(faces,) the share of its person's originals that each probe matches."""
    first: Shares
    """(faces,) 1 where the nearest original is of the probe's person, else 0."""
    nearest_stranger: FloatArray
    """(faces,) the best score against anybody else."""


def impostor_pairs(identities: IntArray) -> int:
    """Count the pairs of a probe and an original of different people."""
    sizes = np.unique(identities, return_counts=True)[1]
    return len(identities) ** 2 - int(sizes @ sizes)


def _genuine_pairs(
    probes: Embeddings, originals: Embeddings, identities: IntArray, own_photo: bool
) -> tuple[FloatArray, IntArray]:
    """Give the same-person scores in ascending order, and the probe of each."""
    scores, owners = [], []
    for rows in Groups.of(identities, np.ones(len(identities), bool)):
        for block in cross_blocks(probes[rows], originals[rows]):
            left, right = np.meshgrid(rows[block.rows], rows[block.columns], indexing="ij")
            counted = (left != right) | own_photo
            scores.append(block.scores[counted])
            owners.append(left[counted])
    genuine = np.concatenate(scores)
    order = np.argsort(genuine, kind="stable")
    return genuine[order], np.concatenate(owners)[order]


def link(
    probes: Embeddings, originals: Embeddings, identities: IntArray, rate: float, own_photo: bool
) -> Linkage:
    """Compare every probe with every original. Both are row for row with `identities`.

    The threshold lets `rate` of these very probes' impostor pairs through, as someone who knew
    the method would set it. `own_photo` counts a probe against the original in its own row.
    """
    genuine, owners = _genuine_pairs(probes, originals, identities, own_photo)
    allowed = allowed_errors(rate, impostor_pairs(identities))
    counter = RankCounter(genuine, allowed)
    stranger = np.full(len(probes), -np.inf, np.float32)
    with progress("Linking to the originals", len(probes) ** 2, "pairs") as advance:
        for block in cross_blocks(probes, originals):
            block.scores[identities[block.rows, None] == identities[block.columns]] = -np.inf
            counter.add(block.scores)
            stranger[block.rows] = np.maximum(stranger[block.rows], block.scores.max(axis=1))
            advance(block.scores.size)

    pairs = np.bincount(owners, minlength=len(probes))
    totals = np.bincount(owners, genuine, minlength=len(probes))
    matches = np.bincount(owners[counter.counts() <= allowed], minlength=len(probes))
    ahead = np.bincount(owners[genuine > stranger[owners]], minlength=len(probes))
    return Linkage(
        genuine=genuine,
        usual=np.where(pairs, totals / np.maximum(pairs, 1), np.nan),
        matched=np.where(pairs, matches / np.maximum(pairs, 1), np.nan),
        first=np.where(pairs, ahead > 0, np.nan),
        nearest_stranger=stranger,
    )


def per_person(shares: Shares, identities: IntArray) -> Shares:
    """Average each person's faces, so that everybody counts once. People with none are left out."""
    known = ~np.isnan(shares)
    _, person, sizes = np.unique(identities[known], return_inverse=True, return_counts=True)
    return np.asarray(np.bincount(person, shares[known]) / sizes, np.float64)
