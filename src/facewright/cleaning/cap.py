"""A limit on the faces of each identity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facewright.cleaning.decisions import Decisions, Reason
from facewright.similarity.order import groups_in_order


def cap_identities(
    decisions: Decisions, keys: NDArray[np.integer[Any]], most: int | None
) -> Decisions:
    """Keep each identity's `most` faces with the lowest `keys`, which are hashes of the faces.

    That is a fair sample, hard faces included, in which a new face replaces at most one. Faces
    that a person chose come first and always stay; unverified ones come last.
    """
    if most is None:
        return decisions
    order = np.lexsort((keys, ~decisions.verified, ~decisions.by_person))
    groups = groups_in_order(decisions.identities, decisions.kept, order, most + 1)
    places = np.arange(len(groups.rows)) - np.repeat(groups.bounds[:-1], groups.sizes)
    over = places >= most
    rows, revised = groups.rows[over], decisions.copy()
    revised.record(
        rows, Reason.CAPPED, places[over].astype(np.float32) + 1, most, revised.identities[rows]
    )
    return revised
