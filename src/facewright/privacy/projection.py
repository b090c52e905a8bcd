"""A few people's faces, before and after, laid out in a plane by t-SNE."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.privacy.versions import ORIGINAL, RELEASED
from facewright.similarity.groups import Groups

_PEOPLE, _PERPLEXITY = 10, 15


def project(
    embeddings: Mapping[str, Embeddings], identities: IntArray, where: BoolArray
) -> dict[str, Any] | None:
    """Place the most photographed people under a mask. They are numbered, and have no ids."""
    people = Groups.of(identities, where, fewest=2)
    if len(people) < 2:
        return None
    chosen = [people[person] for person in np.argsort(-people.sizes, kind="stable")[:_PEOPLE]]
    rows = np.concatenate(chosen)
    both = np.concatenate([embeddings[ORIGINAL][rows], embeddings[RELEASED][rows]])
    perplexity = min(_PERPLEXITY, len(rows) - 1)
    # The exact method's result does not depend on the number of threads.
    tsne = TSNE(perplexity=perplexity, method="exact", max_iter=500, random_state=0)
    originals, released = tsne.fit_transform(both).astype(float).round(1).reshape(2, -1, 2).tolist()
    numbers = [number for number, photos in enumerate(chosen) for _ in photos]
    return {"people": numbers, ORIGINAL: originals, RELEASED: released}
