"""The audit's measurements. Every share is averaged over people, not over photos."""

from typing import Any, NamedTuple

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.evaluation.rates import allowed_errors
from facewright.privacy.inspection import Inspection
from facewright.privacy.linkage import Shares, impostor_pairs, link, per_person
from facewright.similarity.spread import histogram

LOOKALIKE_SHARE = 0.05
"""A face impersonates somebody if it is nearer to them than all but this share of the originals
are to their nearest stranger."""

_RARE = 0.999


class Measurements(NamedTuple):
    """Aggregates only. A figure that the faces cannot support is absent."""

    figures: dict[str, float]
    histograms: dict[str, Any]


def _usable_rate(wanted: float, pairs: int) -> float:
    """Give `wanted`, or the smallest rate that lets one pair through if that is larger."""
    return wanted if allowed_errors(wanted, pairs) else 1 / max(pairs, 1)


def measure(
    originals: Embeddings,
    inspection: Inspection,
    identities: IntArray,
    unseen: BoolArray,
    false_accept_rate: float,
) -> Measurements:
    """Measure a candidate for everybody, and again for the people unseen in training."""
    pairs = impostor_pairs(identities)
    rate = _usable_rate(false_accept_rate, pairs)
    released = link(inspection.released, originals, identities, rate, own_photo=True)
    blanked = link(inspection.blanked, originals, identities, rate, own_photo=True)
    before = link(originals, originals, identities, rate, own_photo=False)
    after = link(inspection.released, inspection.released, identities, rate, own_photo=False)
    lookalike = np.quantile(before.nearest_stranger, 1 - LOOKALIKE_SHARE, method="higher")
    shares: dict[str, Shares] = {
        "reidentification": released.matched,
        "rank1": released.first,
        "impersonation": (released.nearest_stranger > lookalike).astype(np.float64),
        "detection": inspection.detected.astype(np.float64),
        "blanked_reidentification": blanked.matched,
        "blanked_rank1": blanked.first,
        "original_tar": before.matched,
        "original_rank1": before.first,
        "released_tar": after.matched,
        "released_rank1": after.first,
    }
    figures = {
        "false_accept_rate": rate,
        "impostor_pairs": float(pairs),
        "rank1_chance": 1 / len(np.unique(identities)),
    }
    for prefix, group in (("", np.ones_like(unseen)), ("unseen_", unseen)):
        figures[f"{prefix}faces"] = float(group.sum())
        figures[f"{prefix}people"] = float(len(np.unique(identities[group])))
        for name, share in shares.items():
            if len(people := per_person(share[group], identities[group])):
                figures[prefix + name] = float(people.mean())

    own = np.einsum("ij,ij->i", inspection.released, originals)
    if len(before.genuine):
        # Averages would hide a few faces that came through as they were.
        # The second bar keeps false alarms as rare among millions of faces as among hundreds.
        bars = (
            np.median(per_person(before.usual, identities)),
            np.quantile(released.nearest_stranger, _RARE, method="higher"),
        )
        figures["exposed_faces"] = float(np.count_nonzero(own >= max(bars)))
    scores = {
        "its own original": own,
        "the nearest original of anybody else": released.nearest_stranger,
    }
    among = {"originals": before.genuine, "released faces": after.genuine}
    histograms = {
        "Released faces against the originals": histogram(scores, {}),
        "Two faces of one person": histogram(among, {}),
    }
    return Measurements(figures, histograms)
