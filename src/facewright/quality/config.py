"""The rules of the two gates, and of `facewright validate`."""

import difflib
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from facewright.config import Config

ColumnStatistic = Literal[
    "outside_vocabulary", "outside_range", "missing_share", "conflicting_share", "drift"
]
"""Each is measured once for every column that it makes sense for."""
RawStatistic = Literal[
    "schema_errors",
    "faces",
    "people",
    "face_share",
    "unreadable_share",
    "unlabelled_share",
    "repeated_photo_share",
    "repeated_face_ids",
    "faces_with_bad_landmarks",
    "faces_with_bad_boxes",
    "faces_with_bad_scores",
    "median_faces_per_person",
    "most_faces_per_person",
    "unmatched_sheet_rows",
    "absent_columns",
    "faces_change",
    "people_change",
    "face_share_change",
    "faces_per_person_drift",
    ColumnStatistic,
]
CleanStatistic = Literal[
    "kept_faces",
    "dropped_share",
    "repeated_photo_share",
    "training_people",
    "test_people",
    "fewest_training_faces_per_person",
    "people_in_two_roles",
    "kept_faces_change",
    "training_people_change",
    "dropped_share_change",
    "faces_per_person_drift",
    "conflicting_share",
    "drift",
]
SheetStatistic = Literal["rows", "checked_columns", "rows_without_key", "repeated_keys"]


class Rule(Config):
    """The range in which a statistic must lie."""

    min: float | None = None
    max: float | None = None
    blocking: bool = True
    """Whether a failure stops the run, or only warns."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a rule needs min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


def _named(statistics: Any) -> BeforeValidator:
    known = get_args(statistics)

    def check(rules: Any) -> Any:
        if not isinstance(rules, dict):
            return rules
        for name, rule in rules.items():
            if name not in known:
                similar = difflib.get_close_matches(str(name), known, n=1)
                advice = f"use {similar[0]}" if similar else f"choose from {', '.join(known)}"
                raise ValueError(f"there is no rule {name}; {advice}")
            if rule is not False and not isinstance(rule, dict | Rule | None):
                raise ValueError(f"{name} takes min, max and blocking (as in {name}.max=1), or off")
        # YAML reads `off` as false.
        return {name: None if rule is False else rule for name, rule in rules.items()}

    return BeforeValidator(check)


Rules = dict[str, Rule | None]
"""By statistic. None is a rule that is switched off."""


class Column(Config):
    """What one column of the label sheets may hold."""

    values: list[str | int | bool] | None = Field(None, min_length=1)
    """The vocabulary, in any letter case. A built-in attribute has its own."""
    range: tuple[float, float] | None = None
    """The lowest and highest number. A built-in attribute has its own."""
    required: bool = False
    """Whether it counts in `absent_columns` when no sheet has it."""
    per_identity: bool = False
    """Whether all the faces of a person should have the same value."""
    rules: Annotated[Rules, _named(ColumnStatistic)] = Field(default_factory=dict)
    """Rules that take the place of the gates' for this column."""

    @model_validator(mode="after")
    def _range_ascends(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("a range goes from low to high")
        return self


Columns = dict[Annotated[str, Field(pattern=r"^\w[\w -]*$")], Column]


class QualityConfig(Config):
    raw: Annotated[Rules, _named(RawStatistic)] = Field(default_factory=dict)
    """Rules on the ingested faces: `{statistic: {min, max, blocking}}`, or `off`."""
    clean: Annotated[Rules, _named(CleanStatistic)] = Field(default_factory=dict)
    """Rules on the cleaned dataset, likewise."""
    sheet: Annotated[Rules, _named(SheetStatistic)] = Field(default_factory=dict)
    """Rules that `facewright validate` adds to those in `raw` about columns."""
    columns: Columns = Field(default_factory=dict)
    """What columns may hold: `{name: {values, range, required, per_identity, rules}}`."""
