"""From the audit's figures to its verdict."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import bdtr

from facewright.privacy.config import AuditConfig
from facewright.privacy.figures import LOOKALIKE_SHARE

Verdict = Literal["passed", "failed", "inconclusive"]

_CONFIDENCE = 0.999
_FEWEST_IMPOSTOR_PAIRS = 100
_GROUPS = {"": "everybody", "unseen_": "the people unseen in training"}
_MEANINGS = {
    "reidentification": "of released faces' pairs with their person's originals match",
    "rank1": "of released faces have their own person as the nearest original",
    "impersonation": "of released faces look like another real person",
}


class Ruling(NamedTuple):
    """A verdict, why it is not `passed`, and the limit that each gated figure had to meet."""

    verdict: Verdict
    reasons: list[str]
    limits: dict[str, float]


def luck(chance: float, people: int) -> float:
    """Give the share of people that chance could hit with no leak at all, 999 times in 1,000.

    A person has one target for all their photos, and now and then it resembles them.
    """
    return int(np.searchsorted(bdtr(np.arange(people + 1), people, chance), _CONFIDENCE)) / people


def _doubts(figures: dict[str, float], config: AuditConfig) -> list[str]:
    doubts = []
    if figures["people"] < config.min_people or figures["impostor_pairs"] < _FEWEST_IMPOSTOR_PAIRS:
        doubts.append(
            f"{figures['faces']:.0f} faces of {figures['people']:.0f} people are too few to tell a "
            f"leak from luck. It takes {config.min_people} people and {_FEWEST_IMPOSTOR_PAIRS} "
            "pairs of strangers."
        )
    if "original_tar" not in figures:
        doubts.append("Nobody has two photos, so nothing shows that the recogniser works on them.")
    elif figures["original_tar"] < config.min_original_tar:
        doubts.append(
            f"The recogniser matches only {figures['original_tar']:.1%} of the originals' own "
            f"pairs, under {config.min_original_tar:.1%}, so its misses prove nothing. Use a "
            "stronger pack."
        )
    return doubts


def rule(figures: dict[str, float], config: AuditConfig) -> Ruling:
    """Hold the figures to their limits. A leak that was seen fails even a doubtful audit."""
    # Among few people, the nearest two of them are already more than the usual share.
    lookalikes = min(max(LOOKALIKE_SHARE, 2 / figures["people"]), 1)
    chances_and_margins = {
        "reidentification": (figures["false_accept_rate"], config.max_reidentification),
        "rank1": (figures["rank1_chance"], config.max_rank1),
        "impersonation": (lookalikes, config.max_impersonation),
    }
    faults, limits = [], {}
    for prefix, group in _GROUPS.items():
        if not (people := int(figures[f"{prefix}people"])):
            continue
        for name, (chance, margin) in chances_and_margins.items():
            limit = limits[prefix + name] = min(luck(chance, people) + margin, 1)
            if (share := figures[prefix + name]) > limit:
                faults.append(
                    f"Among {group}, {share:.1%} {_MEANINGS[name]}. The limit is {limit:.1%}."
                )
    limits["detection"] = config.min_detection
    if figures["detection"] < config.min_detection:
        faults.append(
            f"The detector finds {figures['detection']:.1%} of the released faces. It must find "
            f"{config.min_detection:.1%}."
        )
    # To a recogniser that cannot tell people apart, any face may look like the original.
    is_judge_able = figures.get("original_tar", 0) >= config.min_original_tar
    if is_judge_able and (exposed := figures["exposed_faces"]):
        faults.append(
            f"{exposed:.0f} of the released faces are as like their original as two photos of "
            "one person usually are. None may be."
        )
    doubts = _doubts(figures, config)
    verdict: Verdict = "failed" if faults else "inconclusive" if doubts else "passed"
    return Ruling(verdict, faults + doubts, limits)
