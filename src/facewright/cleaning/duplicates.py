"""Copies of one photo within an identity: proposed by embeddings, confirmed on pixels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from facewright.arrays import Crops, Embeddings, IntArray
from facewright.cleaning.config import DeduplicateConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.pixels import pixel_difference
from facewright.cleaning.split import Role
from facewright.cleaning.thresholds import scores_across_labels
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
    """Finds copies under one teacher. With no photos, only all but equal embeddings are copies."""

    embeddings: Embeddings
    photos: Photos | None
    config: DeduplicateConfig
    threshold: float
    """The cosine under which two faces are not copies."""

    @classmethod
    def calibrated(
        cls, embeddings: Embeddings, on: Groups, photos: Photos | None, config: DeduplicateConfig
    ) -> "CopyFinder":
        """Scale the threshold to the strangers among two or more labels."""
        distance = 1 - float(np.median(scores_across_labels(embeddings, on)))
        share = _WORTH_COMPARING if photos else _COPY_WITHOUT_PIXELS
        return cls(embeddings, photos, config, 1 - share * distance)

    def drop_copies(self, groups: Groups, decisions: Decisions) -> None:
        """Record all but the first of each group's copies as duplicates."""
        with progress("Finding copies", len(groups.rows), "faces") as advance:
            for rows in groups:
                self._collapse(rows, decisions)
                advance(len(rows))

    def _collapse(self, rows: IntArray, decisions: Decisions) -> None:
        """Compare each face with its nearest, and again for as long as that removes any."""
        compared: set[tuple[int, int]] = set()
        while len(rows) > 1:
            faces = self.embeddings[rows]
            best = nearest(faces, faces, skip=np.arange(len(rows)))
            for at in np.flatnonzero(best.scores >= self.threshold):
                first, second = rows[sorted((at, best.rows[at]))].tolist()
                if (first, second) not in compared:
                    compared.add((first, second))
                    self._compare(first, second, best.scores[at], decisions)
            distinct = decisions.reasons[rows] != Reason.DUPLICATE
            if distinct.all():
                return
            rows = rows[distinct]

    def _compare(self, first: int, second: int, cosine: float, decisions: Decisions) -> None:
        copy = np.array([second])
        if self.photos is None:
            decisions.record(copy, Reason.DUPLICATE, cosine, self.threshold, first)
            return
        difference = pixel_difference(*self.photos.crops(np.array([first, second])))
        if difference <= (most := self.config.copy_difference):
            decisions.record(copy, Reason.DUPLICATE, difference, most, self.photos.face_ids[first])


def drop_final_copies(
    embeddings: Embeddings,
    photos: Photos | None,
    decisions: Decisions,
    config: DeduplicateConfig,
    roles: IntArray | None = None,
) -> Decisions:
    """Drop copies within each final identity, such as those that merges and moves brought in.

    The threshold comes from the TRAIN faces (all, without `roles`).
    """
    revised = decisions.copy()
    # Of two copies, one that was filed under the right label stays.
    order = np.lexsort((content_keys(embeddings), decisions.reasons))
    identities = groups_in_order(decisions.identities, decisions.kept, order)
    training = decisions.kept if roles is None else decisions.kept & (roles == Role.TRAIN)
    sample = groups_in_order(decisions.identities, training, order)
    CopyFinder.calibrated(embeddings, sample, photos, config).drop_copies(identities, revised)
    revised.unverify_small_identities()
    return revised


def deduplicate(
    faces: FaceSet,
    embeddings: Embeddings,
    decisions: Decisions,
    config: DeduplicateConfig,
    roles: IntArray | None = None,
) -> Decisions:
    """Drop the copies that are left in a cleaned FaceSet."""
    return drop_final_copies(embeddings, Photos.of(faces), decisions, config, roles)
