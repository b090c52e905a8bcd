"""What cleaning decided about each face, and on what evidence."""

from dataclasses import dataclass, fields
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from facewright.arrays import BoolArray, FloatArray, IntArray
from facewright.cleaning.config import MIN_FACES
from facewright.data.tables import read_table, write_table

_KIND, _VERSION = "decisions", 1

NOBODY = -1
"""In `compared_with`, where no comparison decided."""


class Reason(IntEnum):
    """Why a face is kept (up to UNVERIFIED) or dropped. Files store the names, not the numbers."""

    KEPT = 0
    """It belongs with the other faces of its label."""
    MERGED = 1
    """Its label is the same person as another, whose identity it takes."""
    MOVED = 2
    """It shows another known person, whose identity it takes."""
    KEPT_BY_PERSON = 3
    """A person said that it shows whom its label names."""
    RELABELLED_BY_PERSON = 4
    """A person gave it another label."""
    UNVERIFIED = 5
    """Its label has too few photos to check."""
    OUTLIER = 6
    """It is too far from the centre of its label."""
    NO_CLUSTER = 7
    """No three faces of its label agree."""
    AMBIGUOUS = 8
    """Its label may or may not be the same person as a larger one."""
    DUPLICATE = 9
    """It is a copy of another photo, whose face id is in `compared_with`."""
    OVERLAP = 10
    """It shows a person of a named test set, or one who is held out further than its own label."""
    CAPPED = 11
    """Its identity has more faces than the cap allows."""
    CORRUPT = 12
    """Its crop cannot be decoded, so its embedding is all zeros."""
    DROPPED_BY_PERSON = 13
    """A person dropped it."""


_BY_PERSON = np.array([reason.name.endswith("_BY_PERSON") for reason in Reason])
_AGAINST_OWN_LABEL = (Reason.KEPT, Reason.OUTLIER, Reason.NO_CLUSTER)
_NAMES = [reason.name.lower() for reason in Reason]


@dataclass(frozen=True, eq=False)
class Decisions:
    """Arrays with a row per face."""

    identities: IntArray
    """The identity after cleaning. A dropped face keeps the last one it had."""
    reasons: NDArray[np.uint8]
    scores: FloatArray
    """The score that decided, or NaN where none did. For a duplicate, the pixel difference."""
    thresholds: FloatArray
    """What that score was held against."""
    compared_with: IntArray
    """The identity that the score is against; for a duplicate, the face."""
    rounds: NDArray[np.int16]

    @classmethod
    def undecided(cls, labels: IntArray, round_number: int) -> Self:
        """Start with every face unverified, under its own label."""
        faces = len(labels)
        return cls(
            identities=np.array(labels, np.int64),
            reasons=np.full(faces, Reason.UNVERIFIED, np.uint8),
            scores=np.full(faces, np.nan, np.float32),
            thresholds=np.full(faces, np.nan, np.float32),
            compared_with=np.full(faces, NOBODY, np.int64),
            rounds=np.full(faces, round_number, np.int16),
        )

    def __len__(self) -> int:
        return len(self.reasons)

    def copy(self) -> Self:
        """Give decisions that can be revised without changing these."""
        return type(self)(*(getattr(self, field.name).copy() for field in fields(self)))

    def restore(self, earlier: Self, where: BoolArray) -> None:
        """Take over an earlier round's decisions for the faces under a mask."""
        for field in fields(self):
            getattr(self, field.name)[where] = getattr(earlier, field.name)[where]

    def record(
        self,
        rows: IntArray,
        reason: Reason,
        scores: FloatArray | float = np.nan,
        thresholds: FloatArray | float = np.nan,
        compared_with: IntArray | int = NOBODY,
    ) -> None:
        """Decide these faces. Merged and moved ones take the identity they were compared with.

        A face that a person settled keeps its reason. It still notes its score against its own
        label, and follows that label into a merge. It gives way only to OVERLAP, which guards
        test data, and to UNVERIFIED, which keeps it.
        """
        undecided = ~_BY_PERSON[self.reasons[rows]]
        if reason in (Reason.OVERLAP, Reason.UNVERIFIED):
            undecided |= self.reasons[rows] <= Reason.UNVERIFIED
        self.reasons[rows[undecided]] = reason
        if reason not in (*_AGAINST_OWN_LABEL, Reason.MERGED) and not undecided.all():
            scores, thresholds, compared_with = (
                np.broadcast_to(values, rows.shape)[undecided]
                for values in (scores, thresholds, compared_with)
            )
            rows = rows[undecided]
        self.scores[rows] = scores
        self.thresholds[rows] = thresholds
        self.compared_with[rows] = compared_with
        if reason in (Reason.MERGED, Reason.MOVED):
            self.identities[rows] = compared_with

    def unverify_small_identities(self) -> None:
        """Stop vouching for identities that removals have left with too few faces."""
        rows = np.flatnonzero(self.verified)
        _, owner, sizes = np.unique(self.identities[rows], return_inverse=True, return_counts=True)
        self.record(rows[sizes[owner] < MIN_FACES], Reason.UNVERIFIED)

    @property
    def kept(self) -> BoolArray:
        """Mark the faces that stay in the dataset, unverified ones included."""
        return self.reasons <= Reason.UNVERIFIED

    @property
    def verified(self) -> BoolArray:
        """Mark the faces that are fit for training and scoring."""
        return self.reasons < Reason.UNVERIFIED

    @property
    def by_person(self) -> BoolArray:
        """Mark the faces that a person settled."""
        return _BY_PERSON[self.reasons]

    def reason_names(self) -> pa.Array:
        """Name each face's reason."""
        return pa.array(_NAMES).take(self.reasons)

    def counts(self) -> dict[str, int]:
        """Count the faces under every reason. The counts add up to the number of faces."""
        counts = np.bincount(self.reasons, minlength=len(_NAMES))
        return dict(zip(_NAMES, counts.tolist(), strict=True))

    def save(self, file: Path) -> None:
        """Write a Parquet file."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        write_table(file, pa.table(columns | {"reasons": self.reason_names()}), _KIND, _VERSION)

    @classmethod
    def load(cls, file: Path) -> Self:
        """Read what `save` wrote."""
        table = read_table(file, _KIND, _VERSION)[0]
        columns = {field.name: table[field.name] for field in fields(cls)}
        columns["reasons"] = pc.index_in(table["reasons"], pa.array(_NAMES)).cast(pa.uint8())
        return cls(**{name: column.to_numpy().copy() for name, column in columns.items()})
