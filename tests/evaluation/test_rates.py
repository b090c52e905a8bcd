from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.evaluation.rates import allowed_errors, rate_key, supported_rates, threshold_at


@given(st.lists(st.integers(0, 12), max_size=120), st.sampled_from([0.5, 0.29, 0.1, 0.01]))
def test_threshold_is_the_lowest_that_keeps_the_rate(values, rate):
    most = Fraction(str(rate)) * len(values)
    keeping = [value for value in values if sum(other > value for other in values) <= most]
    assert threshold_at(np.array(values, np.float32), rate) == (min(keeping) if most >= 1 else None)


@given(st.integers(0, 10**12), st.integers(1, 11))
def test_allowed_errors_match_integer_division(pairs, power):
    assert allowed_errors(1 / 10**power, pairs) == pairs // 10**power


@pytest.mark.parametrize(
    ("pairs", "keys"),
    [(0, []), (9, []), (10, ["1e-1"]), (999, ["1e-1", "1e-2"]), (1000, ["1e-1", "1e-2", "1e-3"])],
)
def test_a_supported_rate_allows_a_false_match(pairs, keys):
    assert [rate_key(rate) for rate in supported_rates(pairs)] == keys
