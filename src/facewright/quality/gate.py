"""Runs a Great Expectations suite on a table's statistics."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations import ExpectColumnMeanToBeBetween

from facewright.quality.config import Rule


@dataclass(frozen=True)
class Check:
    statistic: str
    value: float | None
    """None where there was nothing to measure."""
    expected: str
    blocking: bool
    passed: bool

    def __str__(self) -> str:
        value = "undefined" if self.value is None else f"{self.value:,.4g}"
        return f"{self.statistic} is {value}, expected {self.expected}"


def _expected(rule: Rule) -> str:
    ends = (("at least", rule.min), ("at most", rule.max))
    return " and ".join(f"{words} {end:g}" for words, end in ends if end is not None)


def run_gate(name: str, statistics: Mapping[str, float], rules: Mapping[str, Rule]) -> list[Check]:
    """Judge each statistic that has a rule. An undefined statistic fails."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas(name).add_dataframe_asset("statistics")
    table = pd.DataFrame([dict(statistics)], dtype=float)
    batch = asset.add_batch_definition_whole_dataframe(name).get_batch({"dataframe": table})
    # An expectation on a column's values would pass on NaN; one on its mean does not.
    expectations = [
        ExpectColumnMeanToBeBetween(column=statistic, min_value=rule.min, max_value=rule.max)
        for statistic, rule in rules.items()
    ]
    results = batch.validate(gx.ExpectationSuite(name, expectations)).results
    passed = {
        result.expectation_config.kwargs["column"]: bool(result.success)
        for result in results
        if result.expectation_config
    }
    return [
        Check(
            statistic,
            None if math.isnan(statistics[statistic]) else statistics[statistic],
            _expected(rule),
            rule.blocking,
            passed[statistic],
        )
        for statistic, rule in rules.items()
    ]
