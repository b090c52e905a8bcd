"""How much of each attribute group cleaning kept, and whether it fell harder on one.

A person's faces stand or fall together, so every variance here counts people.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtr

from facewright.arrays import IntArray
from facewright.attributes.attach import follow_moves
from facewright.attributes.columns import MODEL_LABELLED
from facewright.attributes.pose import ANGLES
from facewright.attributes.statistics import binned
from facewright.cleaning.decisions import Decisions, Reason

_FEWEST_PEOPLE = 10
_SMALLEST_GAP = 0.02
_FALSE_ALARMS = 0.05
"""The chance of any warning, over all groups, where cleaning treats them alike."""
# These say nothing of how well the recogniser knows a face.
_ON_PURPOSE = (Reason.DUPLICATE, Reason.CAPPED, Reason.OVERLAP, Reason.DROPPED_BY_PERSON)

PerPerson = NDArray[np.float64]


@dataclass(frozen=True)
class GroupRetention:
    attribute: str
    value: str
    people: int
    faces: int
    kept: float
    low: float
    high: float
    others: float | None
    """The share kept of the faces with another value of this attribute."""
    verdict: Literal["harder", "even", "too_few"]


def after_moves(
    attributes: pa.Table, per_person: Sequence[str], labels: IntArray, decisions: Decisions
) -> pa.Table:
    """Give a face that cleaning or a person gave to somebody else that person's values."""
    moved = (decisions.identities != labels) & (decisions.reasons != Reason.MERGED)
    return follow_moves(attributes, per_person, labels, decisions.identities, moved)


def _correlation(faces: PerPerson, kept: PerPerson) -> float:
    """Estimate how alike the fates of two faces of one person are."""
    share, pairs = kept.sum() / faces.sum(), faces @ (faces - 1)
    if not pairs or share in (0, 1):
        return 1.0
    excess = np.square(kept - share * faces).sum() / (share * (1 - share)) - faces.sum()
    return float(np.clip(excess / pairs, 0, 1))


def _deviations(faces: PerPerson, kept: PerPerson) -> PerPerson:
    """Give each person's pull on the share kept."""
    return np.asarray((kept - faces * kept.sum() / faces.sum()) / faces.sum())


def _interval(faces: PerPerson, kept: PerPerson, correlation: float) -> tuple[float, float]:
    """Clopper and Pearson's, on the number of independent faces that these are worth."""
    total = faces.sum()
    share = kept.sum() / total
    worth = total**2 / ((1 - correlation) * total + correlation * faces @ faces)
    if (seen := np.square(_deviations(faces, kept)).sum()) > 0:
        worth = min(worth, share * (1 - share) / seen)
    stay, go = share * worth, (1 - share) * worth
    return (
        float(betaincinv(stay, go + 1, 0.025)) if stay else 0.0,
        float(betaincinv(stay + 1, go, 0.975)) if go else 1.0,
    )


def _chance(faces: PerPerson, kept: PerPerson, all_faces: PerPerson, all_kept: PerPerson) -> float:
    """Give the one-sided p-value of a group's shortfall against the other faces."""
    rest, rest_kept = all_faces - faces, all_kept - kept
    gap = rest_kept.sum() / rest.sum() - kept.sum() / faces.sum()
    if gap < _SMALLEST_GAP:
        return 1.0
    seen = np.square(_deviations(faces, kept) - _deviations(rest, rest_kept)).sum()
    # A side that happens to lose nobody shows no variance, so the pooled one is a floor.
    share, correlation = all_kept.sum() / all_faces.sum(), _correlation(all_faces, all_kept)
    together = np.square(faces / faces.sum() - rest / rest.sum()).sum()
    apart = 1 / faces.sum() + 1 / rest.sum()
    pooled = share * (1 - share) * (correlation * together + (1 - correlation) * apart)
    people = min(side.sum() ** 2 / (side @ side) for side in (faces, rest))
    return float(stdtr(max(people - 1, 1), -gap / np.sqrt(max(seen, pooled))))


def group_retention(
    attributes: pa.Table, decisions: Decisions, show: Sequence[str] = ()
) -> list[GroupRetention]:
    """Compare each group with the other faces whose attribute is known. A row per face."""
    judged, stayed = ~np.isin(decisions.reasons, _ON_PURPOSE), decisions.kept
    ids, person = np.unique(decisions.identities, return_inverse=True)

    def per_person(rows: IntArray) -> tuple[PerPerson, PerPerson]:
        faces = np.bincount(person[rows], minlength=len(ids)).astype(np.float64)
        return faces, np.bincount(person[rows], stayed[rows], len(ids)).astype(np.float64)

    groups, chances = [], []
    for name in attributes.column_names:
        if name.endswith(MODEL_LABELLED) or name in ANGLES:
            continue
        known = judged & np.asarray(attributes[name].is_valid())
        if not (known.any() and (found := binned(name, attributes[name], person, show))):
            continue
        everybody = per_person(np.flatnonzero(known))
        for place, value in enumerate(found.names):
            if not len(rows := np.flatnonzero(known & (found.places == place))):
                continue
            faces, kept = per_person(rows)
            rest, rest_kept = everybody[0] - faces, everybody[1] - kept
            people = int(np.count_nonzero(faces))
            enough = min(people, int(np.count_nonzero(rest))) >= _FEWEST_PEOPLE
            group = GroupRetention(
                *(name, value, people, len(rows), float(kept.sum() / len(rows))),
                *_interval(faces, kept, _correlation(*everybody)),
                others=float(rest_kept.sum() / rest.sum()) if rest.any() else None,
                verdict="even" if enough else "too_few",
            )
            groups.append(group)
            chances.append(_chance(faces, kept, *everybody) if enough else 1.0)
    tests = sum(group.verdict == "even" for group in groups)
    return [
        replace(group, verdict="harder") if chance * max(tests, 1) < _FALSE_ALARMS else group
        for group, chance in zip(groups, chances, strict=True)
    ]
