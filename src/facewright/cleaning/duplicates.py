"""Copies of one photo within an identity: proposed by embeddings, confirmed on pixels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from facewright.arrays import BoolArray, Crops, Embeddings, IntArray
from facewright.cleaning.config import CopyConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.pixels import pixel_difference
from facewright.data.faceset import FaceSet
from facewright.progress import progress
from facewright.similarity.groups import Groups
from facewright.similarity.order import content_keys, groups_in_order
from facewright.similarity.search import nearest

# Shares of the median distance between strangers.
_WORTH_COMPARING = 0.25
_COPY_WITHOUT_PIXELS = 0.01


@dataclass(frozen=True, eq=False)
class Photos:
    """The photos behind the rows of an embedding array."""

    face_ids: IntArray
    crops: Callable[[IntArray], Crops]

    @classmethod
    def of(cls, faces: FaceSet) -> "Photos":
        """Read them from a FaceSet."""
        return cls(faces.column("face_id").to_numpy(), faces.crops)


@dataclass(frozen=True, eq=False)
class CopyFinder:
    """Finds copies under one teacher. With no photos, the threshold alone decides."""

    embeddings: Embeddings
    photos: Photos | None
    config: CopyConfig
    threshold: float
    """The cosine up to which two faces are not copies."""
    on_pixels: bool = True

    @classmethod
    def calibrated(
        cls, embeddings: Embeddings, strangers: float, photos: Photos | None, config: CopyConfig
    ) -> "CopyFinder":
        """Scale the threshold to the median cosine of strangers."""
        share = _WORTH_COMPARING if photos else _COPY_WITHOUT_PIXELS
        return cls(embeddings, photos, config, 1 - share * (1 - strangers))

    def drop_copies(self, groups: Groups, decisions: Decisions) -> None:
        """Record all but the first of each group's copies as duplicates.

        A person who keeps a copy says that it is none, so its original stays too. One who
        relabels it says no such thing, and it stays in place of the other.
        """
        chosen = decisions.by_person
        with progress("Finding copies", len(groups.rows), "faces") as advance:
            for rows in groups:
                self._collapse(rows, chosen, decisions)
                advance(len(rows))

    def _collapse(self, rows: IntArray, chosen: BoolArray, decisions: Decisions) -> None:
        """Compare each face with its nearest, and again for as long as that removes any."""
        compared: set[tuple[int, int]] = set()
        while len(rows) > 1:
            faces = self.embeddings[rows]
            best = nearest(faces, faces, skip=np.arange(len(rows)), above=self.threshold)
            close = np.flatnonzero(best.scores > self.threshold)
            for at in close:
                pair = rows[sorted((at, best.rows[at]))].tolist()
                first, second = pair[::-1] if chosen[pair[1]] else pair
                distinct = chosen[second] or decisions.reasons[first] == Reason.KEPT_BY_PERSON
                if not distinct and (first, second) not in compared:
                    compared.add((first, second))
                    self._compare(first, second, best.scores[at], decisions)
            left = decisions.reasons[rows[close]] != Reason.DUPLICATE
            if left.all():
                return
            rows = rows[close[left]]

    def _compare(self, first: int, second: int, cosine: float, decisions: Decisions) -> None:
        copy = np.array([second])
        original = self.photos.face_ids[first] if self.photos else first
        if self.photos is None or not self.on_pixels:
            decisions.record(copy, Reason.DUPLICATE, cosine, self.threshold, original)
            return
        difference = pixel_difference(*self.photos.crops(np.array([first, second])))
        if difference <= (most := self.config.copy_difference):
            decisions.record(copy, Reason.DUPLICATE, difference, most, original)


def drop_final_copies(
    embeddings: Embeddings,
    photos: Photos | None,
    decisions: Decisions,
    config: CopyConfig,
    calibration_metrics: Mapping[str, float],
) -> Decisions:
    """Drop copies within each final identity, such as those that merges and moves brought in.

    `calibration_metrics` must come from the teacher that made `embeddings`.
    """
    if calibration_metrics.get("paper"):
        threshold = calibration_metrics["duplicate"]
        finder = CopyFinder(embeddings, photos, config, threshold, on_pixels=False)
    else:
        finder = CopyFinder.calibrated(embeddings, calibration_metrics["strangers"], photos, config)
    revised = decisions.copy()
    # Of two copies, one that was filed under the right label stays.
    order = np.lexsort((content_keys(embeddings), decisions.reasons))
    identities = groups_in_order(decisions.identities, decisions.kept, order, fewest=2)
    finder.drop_copies(identities, revised)
    revised.unverify_small_identities()
    return revised


def deduplicate(
    faces: FaceSet,
    embeddings: Embeddings,
    decisions: Decisions,
    config: CopyConfig,
    calibration_metrics: Mapping[str, float],
) -> Decisions:
    """Drop the copies that are left in a cleaned FaceSet."""
    return drop_final_copies(embeddings, Photos.of(faces), decisions, config, calibration_metrics)
