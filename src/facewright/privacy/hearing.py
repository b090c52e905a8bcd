"""What one recogniser makes of every version of some people's faces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.privacy.judges import Judge
from facewright.privacy.linkage import Linkage, link, usable_rate
from facewright.privacy.shares import Figures, estimates, exactly, per_person
from facewright.privacy.usefulness import frechet_distance, retrieval, verification
from facewright.privacy.versions import ORIGINAL, RELEASED
from facewright.similarity.spread import histogram

LOOKALIKE_SHARE = 0.05
"""A face impersonates somebody if it is nearer to them than all but this share of the originals
are to their nearest stranger."""

_RARE = 0.999


@dataclass(frozen=True)
class Hearing:
    """A judge's figures on a group, by version. One that the faces cannot support is absent."""

    judge: Judge
    unseen: bool
    """Whether the group is the people whom nothing was trained on, or everybody."""
    faces: int
    people: int
    false_accept_rate: float
    rank1_chance: float
    figures: dict[str, Figures]

    @property
    def name(self) -> str:
        """The start of its metrics' names."""
        return self.judge.name + "_unseen" * (self.unseen and not self.judge.trained_here)

    @property
    def original_tar(self) -> float:
        """How well the judge knows these people when nothing is hidden."""
        found = self.figures[ORIGINAL].get("reidentification")
        return found.value if found else 0

    def to_json(self) -> dict[str, Any]:
        """Give all but the figures."""
        facts = ("unseen", "faces", "people", "false_accept_rate", "rank1_chance")
        judge = {"judge": self.judge.name, "role": self.judge.role, "about": self.judge.about}
        return judge | {fact: getattr(self, fact) for fact in facts}


@dataclass(frozen=True)
class Comparison:
    """One judge's embeddings of every version of some faces, each linked to the originals."""

    embeddings: Mapping[str, Embeddings]
    identities: IntArray
    rate: float
    links: dict[str, Linkage]

    @classmethod
    def of(cls, embeddings: Mapping[str, Embeddings], identities: IntArray, rate: float) -> Self:
        """Compare at this false accept rate, or at the smallest that the faces support."""
        rate, originals = usable_rate(rate, identities), embeddings[ORIGINAL]
        links = {name: link(of, originals, identities, rate) for name, of in embeddings.items()}
        return cls(embeddings, identities, rate, links)

    @property
    def own_scores(self) -> FloatArray:
        """Each released face's score against its own original."""
        return np.asarray(np.sum(self.embeddings[RELEASED] * self.embeddings[ORIGINAL], axis=1))

    def count_exposed(self, own_scores: FloatArray) -> int:
        """Count the faces that came through as they were, which averages would hide."""
        usual = per_person(self.links[ORIGINAL].usual, self.identities)
        # The second bar keeps false alarms as rare among millions of faces as among hundreds.
        rare = np.quantile(self.links[RELEASED].nearest_stranger, _RARE, method="higher")
        return int(np.sum(own_scores >= np.maximum(np.median(usual), rare))) if len(usual) else 0

    def _figures(self, version: str, group: BoolArray) -> Figures:
        linked, people = self.links[version], self.identities[group]
        strangers = self.links[ORIGINAL].nearest_stranger
        lookalike = np.quantile(strangers, 1 - LOOKALIKE_SHARE, method="higher")
        embeddings = self.embeddings[version][group]
        figures = estimates(
            people,
            reidentification=linked.matched[group],
            rank1=linked.first[group],
            impersonation=linked.nearest_stranger[group] > lookalike,
        )
        if version != ORIGINAL:
            figures |= estimates(people, own_photo=linked.own_photo[group])
            if len(people) > 1:
                originals = self.embeddings[ORIGINAL][group]
                figures["frechet"] = exactly(frechet_distance(originals, embeddings))
        return figures | verification(embeddings, people) | retrieval(embeddings, people)

    def hear(self, judge: Judge, unseen: BoolArray | None = None) -> Hearing:
        """Give the figures of everybody, or of the `unseen` faces, sought among everybody."""
        group = np.ones(len(self.identities), bool) if unseen is None else unseen
        sizes = np.unique(self.identities[group], return_counts=True)[1]
        mates = sizes[sizes > 1] - 1
        return Hearing(
            judge,
            unseen=unseen is not None,
            faces=int(group.sum()),
            people=len(sizes),
            false_accept_rate=self.rate,
            rank1_chance=float(mates.mean() / (len(group) - 1)) if len(mates) else 0,
            figures={version: self._figures(version, group) for version in self.links},
        )

    def histograms(self) -> dict[str, Any]:
        """Give the distributions of scores behind the figures."""
        released = self.links[RELEASED]
        scores = {
            "its own original": self.own_scores,
            "its person's other photos": released.genuine,
            "the nearest original of anybody else": released.nearest_stranger,
        }
        return {"Released faces against the originals, by the guide": histogram(scores, {})}
