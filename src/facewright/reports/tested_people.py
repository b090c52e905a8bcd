"""Shows, in the gallery, the person of a named test set that a dropped face was taken for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facewright.arrays import IntArray
from facewright.cleaning.decisions import Decisions, Reason
from facewright.data.faceset import FaceSet
from facewright.reports.gallery import Call, Gallery

_OVERLAP = Reason.OVERLAP.name.lower()
_EXAMPLES = 2


def with_tested_people(
    gallery: Gallery, decisions: Decisions, tested: Sequence[FaceSet]
) -> Gallery:
    """Add their labels and faces. Those faces get the rows that follow the dataset's own."""
    own, labels = gallery.crops, [people.column("label") for people in tested]
    if _OVERLAP not in gallery.calls or not own:
        return gallery
    shown: list[bytes] = []

    def beside(call: Call) -> Call:
        for people, named in zip(tested, labels, strict=True):
            theirs = np.flatnonzero(people.identities == decisions.compared_with[call.faces[0]])
            if len(theirs):
                start = len(decisions) + len(shown)
                shown.extend(people.encoded(theirs[:_EXAMPLES]))
                rows = list(range(start, len(decisions) + len(shown)))
                return replace(call, other=named[theirs[0]].as_py(), other_faces=rows)
        return call

    def crops(rows: IntArray) -> list[bytes]:
        ours = iter(own(rows[rows < len(decisions)]))
        return [next(ours) if row < 0 else shown[row] for row in rows - len(decisions)]

    calls = gallery.calls[_OVERLAP]
    calls = replace(calls, closest=list(map(beside, calls.closest)))
    return replace(gallery, calls=gallery.calls | {_OVERLAP: calls}, crops=crops)
