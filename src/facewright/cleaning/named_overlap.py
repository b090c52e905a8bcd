"""Removes the people of named test sets, some of whom have one photo, or no name at all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.cleaning.calibration import overlap_thresholds
from facewright.cleaning.centres import Centres, reliability
from facewright.cleaning.config import MIN_FACES
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.overlap import drop_faces, drop_identities
from facewright.cleaning.overrides import NO_OVERRIDES, Overrides
from facewright.data.faceset import FaceSet
from facewright.similarity.groups import Groups
from facewright.similarity.spread import Spread
from facewright.similarity.vectors import normalise

_CROWD, _CROWD_DEVIATIONS = 5, 3.5


class Protected(NamedTuple):
    """Faces of test people, embedded by the same model as the faces that they are held against."""

    embeddings: Embeddings
    identities: IntArray

    @classmethod
    def of(cls, sets: Sequence[tuple[Embeddings, FaceSet]]) -> "Protected | None":
        """Join the embedded faces of several test sets, if there are any."""
        parts = [(embeddings, faces.identities) for embeddings, faces in sets]
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def centres(self, which: BoolArray, same_person: float) -> Centres:
        """Average each person's faces under a mask, however few."""
        groups = Groups.of(self.identities, which)
        sums = np.add.reduceat(self.embeddings[groups.rows], groups.bounds[:-1])
        return Centres(groups, normalise(sums) / reliability(groups.sizes, same_person)[:, None])


def _beyond_the_crowd(scores: FloatArray, look_alike: float) -> float:
    """Raise an identity's threshold until it is well clear of its nearest strangers in the test.

    The more people a test has, and the more of them resemble this one, the closer those come.
    Matches are no strangers, as a .bin may hold one person many times.
    """
    strangers = scores[scores <= look_alike]
    if len(strangers) < _CROWD:
        return look_alike
    crowd = Spread.of(np.partition(strangers, -_CROWD)[[-_CROWD]]).middle
    return max(look_alike, Spread(crowd, Spread.of(strangers).width).at(_CROWD_DEVIATIONS))


def remove_tested(
    embeddings: Embeddings,
    decisions: Decisions,
    tested: Protected | None,
    calibration_metrics: dict[str, float],
    overrides: Overrides = NO_OVERRIDES,
) -> Decisions:
    """Drop the identities, and then the single faces, that match a test person."""
    if tested is None or not (usable := np.asarray(tested.embeddings.any(axis=1))).any():
        return decisions
    same_person, same_identity, same_face = overlap_thresholds(calibration_metrics)
    revised = decisions.copy()
    own = Centres.of(embeddings, decisions.identities, decisions.verified, same_person)
    raised = None if calibration_metrics.get("paper") else _beyond_the_crowd
    everyone = tested.centres(usable, same_person)
    drop_identities(revised, own, everyone, same_identity, overrides, raised)

    _, person, sizes = np.unique(tested.identities[usable], return_inverse=True, return_counts=True)
    well_known = usable.copy()
    well_known[usable] = sizes[person] >= MIN_FACES
    # Among thousands of single photos some stranger always comes as close as another photo of the
    # same person would, so between a face and one or two photos only a near copy counts.
    near_copy = (1 + same_person) / 2
    for which, scale, threshold in (
        (well_known, same_person, same_face),
        (usable & ~well_known, 1.0, near_copy),
    ):
        if which.any() and np.isfinite(same_face):
            people = tested.centres(which, scale)
            drop_faces(revised, embeddings, revised.kept, people, threshold, overrides)
    revised.unverify_small_identities()
    return revised
