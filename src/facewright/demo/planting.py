"""Label noise with a known truth, as arrays: planted here, and scored after cleaning."""

from dataclasses import asdict, dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from facewright.arrays import BoolArray, IntArray
from facewright.cleaning.config import MIN_FACES


class Kind(IntEnum):
    """What a file of the noisy set is."""

    GOOD = 0
    OUTSIDER = 1
    MOVED = 2
    EXACT_COPY = 3
    REENCODED_COPY = 4


class Found(NamedTuple):
    """How much of one kind of noise was planted, and how much of it cleaning dealt with."""

    planted: int
    found: int


@dataclass(frozen=True)
class NoiseScore:
    """Cleaning, held against the truth."""

    outsiders: Found
    """Found: dropped."""
    moved: Found
    """Found: dropped, or returned to the owner."""
    copies: Found
    """Found: the photo is kept at most once."""
    splits: Found
    """Found: the person is left with exactly one identity."""
    moved_returned: int
    splits_merged: int
    """Found splits that kept photos of both labels. The others lost one label whole."""
    wrong_merges: int
    """Labels whose good photos mostly went to another person's identity."""
    good_photos: int
    good_lost: int
    good_lost_with_splits: int
    """Those of the lost that were in the dropped label of a found split."""
    purity: float
    """The share of kept files whose final identity is the person shown."""
    retention: float
    """The share of correctly labelled, distinct photos kept under the person shown."""

    def to_json(self) -> dict[str, Any]:
        """Give the counts and rates, with `planted` and `found` for each kind of noise."""
        return {
            name: value._asdict() if isinstance(value, Found) else value
            for name, value in asdict(self).items()
        }

    def lines(self) -> list[str]:
        """Put the result in words."""
        with_splits = f", {self.good_lost_with_splits} of them with the dropped half of a split"
        return [
            f"Photos of outsiders: {self.outsiders.found} of {self.outsiders.planted} found",
            f"Photos under the wrong person: {self.moved.found} of {self.moved.planted} found, "
            f"{self.moved_returned} returned to their owner",
            f"Copies: {self.copies.found} of {self.copies.planted} found",
            f"People under two labels: {self.splits.found} of {self.splits.planted} found, "
            f"{self.splits_merged} merged; {self.wrong_merges} wrong merges",
            f"Good photos lost: {self.good_lost} of {self.good_photos}"
            + (with_splits if self.good_lost_with_splits else ""),
            f"Purity {self.purity:.1%}, retention {self.retention:.1%}",
        ]


@dataclass(frozen=True, eq=False)
class Planting:
    """A noisy set: a row per file, and the person whom each label stands for."""

    photos: IntArray
    """The photo that the file shows. A copy shares its original's."""
    people: IntArray
    labels: IntArray
    """From 0, in no meaningful order."""
    kinds: IntArray
    owners: IntArray
    """The person of each label."""

    def select(self, rows: IntArray) -> Self:
        """Keep these files. A copy without its original is then just a good photo."""
        photos, kinds = self.photos[rows], self.kinds[rows]
        kinds[(kinds >= Kind.EXACT_COPY) & (np.bincount(photos)[photos] == 1)] = Kind.GOOD
        return replace(
            self, photos=photos, people=self.people[rows], labels=self.labels[rows], kinds=kinds
        )

    def score(self, identities: IntArray, kept: BoolArray) -> NoiseScore:
        """Score each file's label after cleaning, which counts only where it is kept."""
        right = kept & (self.owners[identities] == self.people)
        good, moved = self.kinds == Kind.GOOD, self.kinds == Kind.MOVED
        outsider, copy = self.kinds == Kind.OUTSIDER, self.kinds >= Kind.EXACT_COPY
        # Nothing tells a copy from its original, so keeping either one keeps the photo.
        lost = good & ~np.isin(self.photos, self.photos[right])
        times_kept = np.bincount(self.photos, weights=kept)[self.photos]

        def per_label(mask: BoolArray) -> IntArray:
            return np.bincount(self.labels[mask], minlength=len(self.owners))

        split_people = np.flatnonzero(np.bincount(self.owners) > 1)
        united = [
            person
            for person in split_people
            if len(np.unique(identities[right & (self.people == person)])) == 1
        ]
        dropped_halves = np.isin(self.owners, united) & (per_label(good & ~lost) == 0)
        return NoiseScore(
            outsiders=_found(outsider, ~kept),
            moved=_found(moved, right | ~kept),
            copies=_found(copy, times_kept <= 1),
            splits=Found(len(split_people), len(united)),
            moved_returned=int((moved & right).sum()),
            splits_merged=len(united) - int(dropped_halves.sum()),
            wrong_merges=int((2 * per_label(good & kept & ~right) > per_label(good & kept)).sum()),
            good_photos=int(good.sum()),
            good_lost=int(lost.sum()),
            good_lost_with_splits=int(per_label(lost)[dropped_halves].sum()),
            purity=float(right.sum() / max(kept.sum(), 1)),
            retention=float(1 - lost.sum() / good.sum()),
        )


def _found(planted: BoolArray, dealt_with: BoolArray) -> Found:
    return Found(int(planted.sum()), int((planted & dealt_with).sum()))


def plant(
    people: IntArray,
    members: IntArray,
    outsiders: IntArray,
    *,
    moved: int,
    splits: int,
    copies: int,
    rng: np.random.Generator,
    copyable: BoolArray | None = None,
) -> Planting:
    """Label the `members` photos by person, then add noise, in proportion to each label's size.

    `people` has a person number per photo. The `outsiders` photos are all added; `moved` photos
    change label, though each label keeps three of its own; `splits` people get a second label; and
    `copies` good photos (of those `copyable`) appear twice, half of them to be re-encoded.
    """
    members = rng.permutation(members)
    owners, labels = np.unique(people[members], return_inverse=True)
    for label in rng.choice(len(owners), splits, replace=False):
        labels[np.flatnonzero(labels == label)[::2]] = len(owners)
        owners = np.append(owners, owners[label])

    kinds = np.full(len(members), Kind.GOOD, np.int64)
    spare = np.concatenate([np.flatnonzero(labels == at)[MIN_FACES:] for at in range(len(owners))])
    own_labels = labels.copy()
    for row in rng.choice(spare, moved, replace=False):
        labels[row] = rng.choice(own_labels[owners[own_labels] != people[members[row]]])
        kinds[row] = Kind.MOVED

    may_copy = (kinds == Kind.GOOD) & (True if copyable is None else copyable[members])
    copied = rng.choice(np.flatnonzero(may_copy), copies, replace=False)
    photos = np.concatenate([members, outsiders, members[copied]])
    labels = np.concatenate([labels, rng.choice(own_labels, len(outsiders)), labels[copied]])
    copy_kinds = Kind.EXACT_COPY + np.arange(copies) % 2
    kinds = np.concatenate([kinds, np.full(len(outsiders), Kind.OUTSIDER), copy_kinds])

    order, renumbered = rng.permutation(len(photos)), rng.permutation(len(owners))
    photos, labels = photos[order], renumbered[labels[order]]
    return Planting(photos, people[photos], labels, kinds[order], owners[np.argsort(renumbered)])
