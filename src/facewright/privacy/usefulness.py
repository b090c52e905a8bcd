"""How well one version of some faces serves as a dataset."""

import numpy as np
from scipy.stats import hypergeom

from facewright.arrays import Embeddings, IntArray
from facewright.evaluation.folds import right_pairs
from facewright.privacy.shares import Figures, estimates
from facewright.similarity.blocks import cross_blocks
from facewright.similarity.groups import Groups

GALLERY_PEOPLE = 50
"""As in IIRC-GAN's paper."""
RANKS = (1, 5, 10)
_FOLDS, _PAIRS_PER_PERSON = 10, 40


def verification(embeddings: Embeddings, identities: IntArray) -> Figures:
    """Give the accuracy on as many genuine as impostor pairs of each person with two photos.

    People are dealt into folds, and each fold is scored at the threshold that is best on the
    others. A face that was not found, a row of zeros, makes its pairs wrong.
    """
    people = Groups.of(identities, np.ones(len(identities), bool), fewest=2)
    if (folds := min(_FOLDS, len(people) // 2)) < 2:
        return {}
    random, sizes = np.random.default_rng(0), people.sizes
    person = np.arange(len(people)).repeat(_PAIRS_PER_PERSON)
    fold = person % folds
    members = np.bincount(np.arange(len(people)) % folds)[fold]
    stranger = (person // folds + random.integers(1, members)) % members * folds + fold
    photo = random.integers(sizes[person])
    another = (photo + random.integers(1, sizes[person])) % sizes[person]
    first = people.rows[np.tile(people.bounds[person] + photo, 2)]
    places = (
        people.bounds[person] + another,
        people.bounds[stranger] + random.integers(sizes[stranger]),
    )
    second = people.rows[np.concatenate(places)]
    scores = np.array([embeddings[a] @ embeddings[b] for a, b in zip(first, second, strict=True)])
    found = np.asarray(embeddings.any(axis=1))
    scores[~(found[first] & found[second])] = -np.inf
    right = right_pairs(scores, identities[first] == identities[second], np.tile(fold, 2))
    # Pairs that share a photo are no separate trials, so the interval counts photos.
    of_people = right.reshape(2, len(people), -1).mean(axis=(0, 2))
    return estimates(people.labels.repeat(sizes), verification=of_people.repeat(sizes))


def retrieval(embeddings: Embeddings, identities: IntArray) -> Figures:
    """Give how often a face finds its person within each of RANKS, with a gallery photo each.

    The gallery has GALLERY_PEOPLE, or everybody if they are fewer. From a face's rank among
    everybody follows the average over all such galleries.
    """
    people, gallery, person = np.unique(identities, return_index=True, return_inverse=True)
    mates = np.einsum("ij,ij->i", embeddings, embeddings[gallery[person]])
    ahead = np.zeros(len(identities), np.int64)
    for block in cross_blocks(embeddings, embeddings[gallery]):
        strangers = identities[block.rows, None] != people[block.columns]
        ahead[block.rows] += np.sum(strangers & (block.scores >= mates[block.rows, None]), axis=1)
    counts, place = np.unique(ahead, return_inverse=True)
    others = len(people) - 1
    within = hypergeom.cdf(
        np.array(RANKS)[:, None] - 1, others, counts, min(GALLERY_PEOPLE - 1, others)
    )
    hits = within[:, place]
    hits[:, gallery] = np.nan
    return estimates(identities, **{f"top{k}": row for k, row in zip(RANKS, hits, strict=True)})


def frechet_distance(originals: Embeddings, others: Embeddings) -> float:
    """Give the squared distance of two fitted Gaussians, over the originals' total variance.

    Unscaled, it would mostly tell how narrow a cone the feature model's embeddings fill.
    """
    first, second = (np.cov(each, rowvar=False, dtype=np.float64) for each in (originals, others))
    variances, axes = np.linalg.eigh(first)
    root = axes * np.sqrt(variances.clip(0))
    shared = np.sqrt(np.linalg.eigvalsh(root.T @ second @ root).clip(0)).sum()
    apart = np.square(originals.mean(axis=0, dtype=np.float64) - others.mean(axis=0)).sum()
    return max(float(apart + first.trace() + second.trace() - 2 * shared), 0) / max(
        first.trace(), 1e-12
    )
