"""Runs a Great Expectations suite on a table's statistics."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import great_expectations as gx
import pandas as pd
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.core.expect_column_mean_to_be_between import (
    ExpectColumnMeanToBeBetween,
)
from great_expectations.expectations.metadata_types import FailureSeverity

from facewright.quality.columns import all_columns
from facewright.quality.config import Column, ColumnStatistic, Rule, Rules
from facewright.quality.measures import EXAMPLES, Measure, Measures, NotChecked

Result = Literal["passed", "warning", "failed", "waived", "not checked"]

_OFF = NotChecked("switched off")
_UNMEASURED = NotChecked("nothing to measure")


@dataclass(frozen=True)
class Check:
    statistic: str
    measure: Measure | NotChecked
    rule: Rule | None
    result: Result

    @property
    def found(self) -> str:
        return _number(self.measure.value) if isinstance(self.measure, Measure) else ""

    @property
    def expected(self) -> str:
        ends = (("at least", self.rule.min), ("at most", self.rule.max)) if self.rule else ()
        return " and ".join(f"{words} {_number(end)}" for words, end in ends if end is not None)

    @property
    def detail(self) -> str:
        """Say why it was not checked, or how many rows fail and where. It shows no value."""
        if isinstance(self.measure, NotChecked):
            return self.measure.why
        rows, where = self.measure.rows, self.measure.where
        if self.result == "passed":
            return ""
        more = ", ..." if rows > EXAMPLES else ""
        return f"{rows:,} row{'s' * (rows > 1)}: {where}{more}" if rows else where

    def __str__(self) -> str:
        if isinstance(self.measure, NotChecked):
            return f"{self.statistic} was not checked: {self.detail}"
        text = f"{self.statistic} is {self.found}, expected {self.expected}"
        return f"{text} ({self.detail})" if self.detail else text

    @property
    def values(self) -> tuple[str, ...]:
        """Give the first values at fault. They are for the user's terminal, never for a log."""
        return self.measure.values if isinstance(self.measure, Measure) else ()

    def with_values(self) -> str:
        shown = ", ".join(f'"{value}"' for value in self.values)
        return f"{self}: {shown}" if shown else str(self)

    def to_json(self) -> dict[str, Any]:
        measure = self.measure if isinstance(self.measure, Measure) else Measure(math.nan)
        return {
            "statistic": self.statistic,
            "result": self.result,
            "value": None if math.isnan(measure.value) else measure.value,
            "expected": self.expected,
            "rows": 0 if self.result == "passed" else measure.rows,
            "detail": self.detail,
            "text": str(self),
        }


@dataclass(frozen=True)
class Outcome:
    checks: list[Check]
    validation: ExpectationSuiteValidationResult
    """Great Expectations' own record, without the checks that did not run."""

    def having(self, result: Result) -> list[Check]:
        return [check for check in self.checks if check.result == result]

    def waiving(self, statistics: Collection[str]) -> Self:
        """Excuse these statistics, where they failed."""
        checks = [
            replace(x, result="waived") if x.result == "failed" and x.statistic in statistics else x
            for x in self.checks
        ]
        return replace(self, checks=checks)

    def metrics(self) -> dict[str, float]:
        values = {
            check.statistic.replace(".", "/"): check.measure.value
            for check in self.checks
            if isinstance(check.measure, Measure)
        }
        results = {result: len(self.having(result)) for result in get_args(Result)}
        return values | {f"checks/{name.replace(' ', '_')}": n for name, n in results.items()}


def _number(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if value == round(value) or abs(value) >= 1000 else f"{value:.4g}"


def _pair_up(
    measures: Measures, rules: Rules, columns: Mapping[str, Column]
) -> Iterator[tuple[str, Measure | NotChecked, Rule | None]]:
    """Match rules with measures: the whole table's first, then each column's."""
    per_column = get_args(ColumnStatistic)
    for statistic, rule in rules.items():
        if statistic not in per_column:
            yield statistic, measures.get(statistic, _UNMEASURED) if rule else _OFF, rule
    for name, column in all_columns(columns).items():
        if absent := measures.get(f"{name}.*"):
            yield name, absent, None
        for statistic in per_column:
            rule = column.rules.get(statistic, rules.get(statistic))
            if statistic in rules and (measure := measures.get(f"{name}.{statistic}")):
                yield f"{name}.{statistic}", measure if rule else _OFF, rule


def run_gate(name: str, measures: Measures, rules: Rules, columns: Mapping[str, Column]) -> Outcome:
    """Judge each statistic that has a rule. An undefined statistic fails."""
    paired = list(_pair_up(measures, rules, columns))
    values, expectations = {}, []
    for statistic, measure, rule in paired:
        if rule and isinstance(measure, Measure):
            values[statistic] = measure.value
            # An expectation on a column's values would pass on NaN; one on its mean does not.
            expectations.append(
                ExpectColumnMeanToBeBetween(
                    column=statistic,
                    min_value=rule.min,
                    max_value=rule.max,
                    severity=FailureSeverity.CRITICAL if rule.blocking else FailureSeverity.WARNING,
                )
            )
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas(name).add_dataframe_asset("statistics")
    table = pd.DataFrame([values], dtype=float)
    batch = asset.add_batch_definition_whole_dataframe(name).get_batch({"dataframe": table})
    validation = batch.validate(gx.ExpectationSuite(name, expectations))
    passed = {
        result.expectation_config.kwargs["column"]: result.success
        for result in validation.results
        if result.expectation_config
    }

    def result_of(statistic: str, rule: Rule | None) -> Result:
        if rule is None or statistic not in values:
            return "not checked"
        return "passed" if passed[statistic] else "failed" if rule.blocking else "warning"

    checks = [Check(key, measure, rule, result_of(key, rule)) for key, measure, rule in paired]
    return Outcome(checks, validation)
