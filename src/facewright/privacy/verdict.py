"""From the audit's figures to its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import bdtr

from facewright.evaluation.result import Estimate
from facewright.privacy.config import GUIDE, LOOKS, AuditConfig
from facewright.privacy.hearing import LOOKALIKE_SHARE, Hearing
from facewright.privacy.shares import Figures
from facewright.privacy.versions import BLANKED, ORIGINAL, RELEASED

Verdict = Literal["passed", "failed", "inconclusive"]

_CONFIDENCE = 0.999
_MEANINGS = {
    "reidentification": "of released faces' pairs with other photos of their person match",
    "rank1": "of released faces have their own person as the nearest original",
    "own_photo": "of released faces match the photo that they were made from",
    "impersonation": "of released faces look like another real person",
}


@dataclass(frozen=True)
class Evidence:
    """All that an audit measured."""

    hearings: Sequence[Hearing]
    """The guide's, on everybody, comes first."""
    looks: Mapping[str, Figures] = field(default_factory=dict)
    """Filling, detection, landmark shift, flicker and continuity, by version."""
    exposed: Mapping[str, int] = field(default_factory=dict)
    """By judge: released faces as like their original as two photos of one person usually are."""
    tagged: int = 0
    known_pairs: Mapping[int, Estimate] | None = None
    """Only for a rotation."""


@dataclass
class Ruling:
    """What failed, what is in doubt, and the limit that each gated figure had to meet."""

    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        """A leak that was seen fails even a doubtful audit."""
        return "failed" if self.faults else "inconclusive" if self.doubts else "passed"


def luck(chance: float, people: float) -> float:
    """Give the share of people that chance could hit with no leak at all, 999 times in 1,000.

    A person has one target for all their photos, and now and then it resembles them.
    """
    hits = np.searchsorted(bdtr(np.arange(int(people) + 1), int(people), chance), _CONFIDENCE)
    return int(hits) / people


def _leaks(hearing: Hearing, config: AuditConfig, ruling: Ruling) -> None:
    judge, released = hearing.judge, hearing.figures[RELEASED]
    allowed = {
        "reidentification": (hearing.false_accept_rate, config.max_reidentification),
        "rank1": (hearing.rank1_chance, config.max_rank1),
    }
    if judge.role == "guide":
        allowed["own_photo"] = hearing.false_accept_rate, config.max_own_photo
    if not judge.trained_here:  # it sees the training people, whom a generator can copy
        # Among few people, the nearest two of them are already more than the usual share.
        lookalikes = min(max(LOOKALIKE_SHARE, 2 / hearing.people), 1)
        allowed["impersonation"] = lookalikes, config.max_impersonation
    group = "the people unseen in training" if hearing.unseen else "everybody"
    around = []
    for name, (chance, margin) in allowed.items():
        if not (found := released.get(name)):
            continue
        limit = by_luck = luck(chance, found.people) + margin
        seen = f"By the judge {judge.name}, among {group}, {found.value:.1%} {_MEANINGS[name]}."
        if judge.role != "guide" and name != "impersonation":
            # No generator can hide what lies outside the face, so that counts as chance.
            blanked = hearing.figures[BLANKED][name]
            limit = luck(max(chance, blanked.high), found.people) + margin
            if by_luck < found.value <= limit:
                around.append(
                    f"{seen} A blanked face gives {blanked.value:.1%}, and any excess could be "
                    "luck, so it may be hair, outline and background that give these people away."
                )
        ruling.limits[f"{hearing.name}/{RELEASED}/{name}"] = min(limit, 1)
        if found.value > limit:
            ruling.faults.append(f"{seen} The limit is {limit:.1%}.")
    ruling.doubts += around[:1]


def _inability(hearing: Hearing, config: AuditConfig) -> str | None:
    """Say why a judge's misses prove nothing, if so."""
    tried = hearing.figures[ORIGINAL].get("reidentification")
    if (people := tried.people if tried else 0) < config.min_people:
        return (
            f"{hearing.judge.name} was tried on too few people with two photos: {people:.0f}, "
            f"where it takes {config.min_people}"
        )
    if hearing.original_tar < config.min_original_tar:
        return (
            f"{hearing.judge.name} matches only {hearing.original_tar:.1%} of the originals' own "
            f"pairs, under {config.min_original_tar:.1%}"
        )
    return None


def _abilities(evidence: Evidence, config: AuditConfig, ruling: Ruling) -> None:
    if why := _inability(evidence.hearings[0], config):
        ruling.doubts.append(f"The {why}.")
    # A named judge may have been trained on this workspace's training people too.
    heard = [x for x in evidence.hearings if x.judge.role == "independent" and x.unseen]
    if all(whys := [_inability(hearing, config) for hearing in heard]):
        causes = "".join(f"; {why}" for why in whys)
        ruling.doubts.append(
            f"No independent recogniser can vouch for the release{causes}. "
            "Name a stronger one as audit.recognisers.NAME=PACK, or hold out more people."
        )


def _single_faces(evidence: Evidence, config: AuditConfig, ruling: Ruling) -> None:
    for hearing in evidence.hearings:
        # To a recogniser that cannot tell people apart, any face may look like the original.
        is_able = hearing.original_tar >= config.min_original_tar
        if is_able and (exposed := evidence.exposed.get(hearing.name)):
            ruling.faults.append(
                f"By the judge {hearing.name}, {exposed} of the released faces are as like their "
                "original as two photos of one person usually are. None may be."
            )
    if evidence.tagged:
        ruling.faults.append(
            f"{evidence.tagged} of the released crops carry metadata, which can name their source."
        )


def _rotation(evidence: Evidence, config: AuditConfig, ruling: Ruling) -> None:
    if (curve := evidence.known_pairs) is None:
        return
    rate = evidence.hearings[0].false_accept_rate
    for pairs, found in curve.items():
        if found.value > (limit := luck(rate, found.people) + config.max_reidentification):
            (ruling.faults if pairs <= config.known_pairs else ruling.doubts).append(
                f"A rotation is pseudonymisation: {pairs} known pairs of an original and its "
                f"released face re-identify {found.value:.1%}. The limit is {limit:.1%}."
            )
            return
    ruling.doubts.append(
        f"A rotation is pseudonymisation: it withstood {max(curve, default=0)} known pairs of an "
        "original and its released face, and more may undo it."
    )


def _quality(evidence: Evidence, config: AuditConfig, ruling: Ruling) -> None:
    figures = {
        GUIDE: evidence.hearings[0].figures[RELEASED],
        LOOKS: evidence.looks.get(RELEASED, {}),
    }
    bounds = [
        (LOOKS, "filled", "max_filled", config.max_filled),
        (LOOKS, "landmark_shift", "max_landmark_shift", config.max_landmark_shift),
        (LOOKS, "flicker", "max_flicker", config.max_flicker),
        (LOOKS, "continuity", "min_continuity", config.min_continuity),
        (GUIDE, "verification", "min_verification", config.min_verification),
        (GUIDE, "frechet", "max_frechet", config.max_frechet),
    ]
    for name in ("pack_detection", "hog_detection"):
        if before := evidence.looks.get(ORIGINAL, {}).get(name):
            bounds.append((LOOKS, name, "min_detection", config.min_detection * before.value))
    for source, name, setting, limit in bounds:
        if limit is None:
            continue
        ruling.limits[f"{source}/{RELEASED}/{name}"] = limit
        subject = f"The released faces' figure `{name}`"
        if not (found := figures[source].get(name)):
            ruling.doubts.append(f"{subject} could not be measured for audit.{setting}.")
        elif found.value < limit if setting.startswith("min_") else found.value > limit:
            ruling.faults.append(
                f"{subject} is {found.value:.3f}, and audit.{setting} makes the limit {limit:.3f}."
            )


def rule(evidence: Evidence, config: AuditConfig) -> Ruling:
    """Hold the figures to their limits."""
    ruling = Ruling()
    _abilities(evidence, config, ruling)
    for hearing in evidence.hearings:
        _leaks(hearing, config, ruling)
    for check in (_single_faces, _rotation, _quality):
        check(evidence, config, ruling)
    return ruling
