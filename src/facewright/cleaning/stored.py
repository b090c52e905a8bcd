"""Thresholds stored by recogniser, for sets with too few people to derive their own."""

import json
from pathlib import Path
from typing import NamedTuple

from facewright.cleaning.calibration import LabelThresholds, MatchThresholds
from facewright.cleaning.config import MIN_FACES, MIN_LABELS, CleanConfig
from facewright.errors import UserError

FILE = Path(__file__).with_suffix(".json")


class Stored(NamedTuple):
    """What was derived from a recogniser's scores on a large set."""

    labels: LabelThresholds
    matches: MatchThresholds


def stored_if_needed(people: int, recogniser: str | None, config: CleanConfig) -> Stored | None:
    """Give the thresholds stored for this fingerprint, unless `people` are enough to derive them.

    `people` counts the labels with three or more photos. Where none are stored, a few people will
    do for rough ones. Raises UserError if there are not even those.
    """
    if config.paper or people >= config.min_people:
        return None
    found = f"Cleaning found {people} people, besides any held out, with {MIN_FACES} or more photos"
    if not people:
        raise UserError(f"{found}. Add photos, and check that a label names a person, not a photo.")
    if entry := json.loads(FILE.read_bytes()).get(recogniser):
        return Stored(LabelThresholds(**entry["labels"]), MatchThresholds(**entry["matches"]))
    if people < MIN_LABELS:
        raise UserError(
            f"{found}, and needs {MIN_LABELS} to learn what the recogniser's scores mean, as no "
            "thresholds are stored for it. Add people, or clean the photos with --models offline."
        )
    return None
