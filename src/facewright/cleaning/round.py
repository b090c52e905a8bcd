"""A round in progress, and the steps that our recipe shares with the paper's."""

from dataclasses import dataclass

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.cleaning.calibration import MatchThresholds
from facewright.cleaning.centres import Centres
from facewright.cleaning.config import MIN_FACES, CleanConfig
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.inter_class import merge_labels
from facewright.cleaning.overrides import Overrides
from facewright.similarity.groups import Groups
from facewright.similarity.order import groups_in_order


@dataclass(frozen=True, eq=False)
class Round:
    """The faces of a round, and the decisions that its steps revise."""

    embeddings: Embeddings
    labels: IntArray
    order: IntArray
    """The rows by content, in which order every step takes a label's faces."""
    sides: list[BoolArray]
    """The faces of each role that is cleaned, training first."""
    decisions: Decisions
    config: CleanConfig
    overrides: Overrides

    def groups(self, fewest: int = MIN_FACES) -> Groups:
        """Group the faces that are still in, of every role, by label."""
        where = np.logical_or.reduce(self.sides) & self.decisions.kept
        return groups_in_order(self.labels, where, self.order, fewest)

    def training_groups(self) -> Groups:
        """Give the labels that thresholds may come from."""
        where = self.sides[0] & self.decisions.kept
        return groups_in_order(self.labels, where, self.order, MIN_FACES)

    def centres(self, same_person: float) -> list[Centres]:
        """Give the centres of each role's labels."""
        masks = (side & self.decisions.verified for side in self.sides)
        return [Centres.of(self.embeddings, self.labels, mask, same_person) for mask in masks]

    def merge(self, centres: list[Centres], matches: MatchThresholds, same_person: float) -> None:
        """Merge labels within each role. Only the paper's merges chain."""
        chain = self.config.paper is not None
        for of_role in centres if self.config.merge else ():
            merge_labels(of_role, self.decisions, matches, same_person, self.overrides, chain=chain)
