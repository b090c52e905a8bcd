"""Error rates and the thresholds that keep them. A match is a score above the threshold."""

import numpy as np
from numpy.typing import NDArray


def allowed_errors(rate: float, pairs: int) -> int:
    """Count the most errors among `pairs` that do not exceed `rate`."""
    nearest = round(rate * pairs)
    # Comparing the quotient keeps 0.29 of 100 at 29, where flooring the product gives 28.
    return nearest - (pairs > 0 and nearest / pairs > rate)


def supported_rates(impostor_pairs: int) -> list[float]:
    """List the powers of ten, from 0.1 down, that allow at least one false match."""
    return [1 / 10**power for power in range(1, len(str(impostor_pairs)))]


def threshold_at(impostor_scores: NDArray[np.floating], rate: float) -> float | None:
    """Give the lowest threshold that at most `rate` of the scores exceed, for a rate below 1.

    None means too few pairs: a single false match would already exceed the rate.
    """
    allowed = allowed_errors(rate, impostor_scores.size)
    if not allowed:
        return None
    place = impostor_scores.size - 1 - allowed
    return float(np.partition(impostor_scores, place, axis=None)[place])


def rate_key(rate: float) -> str:
    """Spell a rate as results key it: 0.0001 is "1e-4", and 0.025 is "2.5e-2"."""
    return np.format_float_scientific(rate, trim="-", exp_digits=1)


def curve_rates(impostor_pairs: int) -> list[float]:
    """List a curve's rates, rising to 0.1 in ten steps a decade from the least supported one."""
    steps = 10 ** (np.arange(10) / 10)
    rates = np.outer(supported_rates(impostor_pairs), 1 / steps).ravel()[::-1]
    return [float(rate) for rate in rates if rate >= 1 / impostor_pairs]
