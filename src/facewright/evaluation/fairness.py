"""How far the error rates of groups lie apart."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facewright.evaluation.bootstrap import spread_estimate
from facewright.evaluation.result import TOO_FEW, Estimate, Unmeasured

_MEETING_POINTS = 256


def disparities(
    errors: Sequence[Estimate | Unmeasured], genuine_pairs: Sequence[int], confidence: float
) -> dict[str, Estimate | Unmeasured]:
    """Give `ser`, the worst group's error over the best's, and `std`, the standard deviation.

    The ratio is unmeasured where the best group has no error to divide by.
    """
    groups = [error for error in errors if isinstance(error, Estimate)]
    if len(groups) < max(len(errors), 2):
        return {"ser": TOO_FEW, "std": TOO_FEW}
    values, lows, highs = np.array([[x.value, x.low, x.high] for x in groups]).T
    replicates, people = np.array([x.replicates for x in groups]), min(x.people for x in groups)

    # Resampled groups always differ, so their percentiles alone would never admit equality.
    # The low end is at most the least disparity that the groups' own intervals allow.
    first, last = sorted([highs.min(), lows.max()])
    meeting = np.linspace(first, last, _MEETING_POINTS)
    closest = meeting[:, None].clip(lows, highs)
    one_at_its_worst = np.asarray(np.where(np.eye(len(groups), dtype=np.bool_), highs, values))
    std = spread_estimate(values.std(), replicates.std(axis=0), people, confidence, (0, 0.5))
    std = replace(
        std,
        low=min(std.low, float(np.std(closest - closest[:, :1], axis=1).min())),
        high=max(std.high, float(one_at_its_worst.std(axis=1).max())),
    )
    if not values.min():
        return {"ser": TOO_FEW, "std": std}
    # In a resample, a group without errors counts as having half of one.
    floored = np.maximum(replicates, 0.5 / np.array(genuine_pairs)[:, None])
    ratios, most = floored.max(axis=0) / floored.min(axis=0), 2.0 * max(genuine_pairs)
    ser = spread_estimate(values.max() / values.min(), ratios, people, confidence, (1, most))
    least = max(float(lows.max() / highs.min()), 1.0)
    return {"ser": replace(ser, low=min(ser.low, least)), "std": std}
