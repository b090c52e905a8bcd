"""Verification over all pairs of a labelled set: FNMR at FMR, with intervals and a DET curve."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from facewright.arrays import Embeddings, IntArray
from facewright.evaluation.bootstrap import critical_value, resampled_fnmr
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.rates import rate_key, supported_rates
from facewright.evaluation.scoring import PairScores, score_pairs

_CURVE_POINTS_PER_DECADE = 10


class Curve(NamedTuple):
    """A DET curve, by rising FMR."""

    fmr: list[float]
    fnmr: list[float]


@dataclass(frozen=True)
class Verification:
    """Error rates over all pairs. A rate that the pairs cannot support is absent."""

    fnmr_at_fmr: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    confidence: float
    genuine_pairs: int
    impostor_pairs: int
    missing_faces: int
    curve: Curve

    def to_json(self) -> dict[str, Any]:
        """Give the result as plain lists and dicts."""
        intervals = {key: list(ends) for key, ends in self.intervals.items()}
        return asdict(self) | {"intervals": intervals, "curve": self.curve._asdict()}


def all_pairs(embeddings: Embeddings, identities: IntArray, config: EvaluateConfig) -> Verification:
    """Measure the exact FNMR at each power of ten of FMR that allows at least one false match."""
    pairs = score_pairs(embeddings, identities)
    genuine = len(pairs.genuine)
    rates = supported_rates(pairs.impostor_pairs) if genuine else []
    keys = list(map(rate_key, rates))
    fnmr = (pairs.false_non_matches(rates) / genuine).tolist()
    curve_rates = _curve_rates(pairs.impostor_pairs) if rates else []
    return Verification(
        fnmr_at_fmr=dict(zip(keys, fnmr, strict=True)),
        intervals=dict(zip(keys, _intervals(pairs, rates, fnmr, config), strict=True)),
        confidence=config.confidence,
        genuine_pairs=genuine,
        impostor_pairs=pairs.impostor_pairs,
        missing_faces=pairs.missing_faces,
        curve=Curve(curve_rates, (pairs.false_non_matches(curve_rates) / genuine).tolist()),
    )


def _curve_rates(impostor_pairs: int) -> list[float]:
    steps = 10 ** (np.arange(_CURVE_POINTS_PER_DECADE) / _CURVE_POINTS_PER_DECADE)
    rates = np.outer(supported_rates(impostor_pairs), 1 / steps).ravel()[::-1]
    return [float(rate) for rate in rates if rate >= 1 / impostor_pairs]


def _intervals(
    pairs: PairScores, rates: list[float], fnmr: list[float], config: EvaluateConfig
) -> list[tuple[float, float]]:
    genuine = pairs.pairs_per_person.astype(np.float64)
    if not rates or np.count_nonzero(genuine) < 2:
        return [(0.0, 1.0)] * len(rates)
    # A few people with many photos hold most pairs, and then count as only a few.
    people = max(genuine.sum() ** 2 / (genuine @ genuine), 2)
    z = critical_value((1 - config.confidence) / 2, people)
    weights = (genuine > 0).astype(np.float32)
    resampled = resampled_fnmr(pairs, rates, weights, config.resamples, config.seed)
    low, high = np.quantile(resampled, [ndtr(-z), ndtr(z)], axis=0)

    # No resample shows an error that the set lacks, so alone they would call a clean score
    # certain. Wilson's interval over the independent comparisons is the least uncertainty.
    rate, trials = np.array(fnmr), int((pairs.faces_per_person - 1).sum())
    centre = rate * trials + z**2 / 2
    half = z * np.sqrt(rate * (1 - rate) * trials + z**2 / 4)
    low = np.minimum(low, (centre - half) / (trials + z**2)).clip(0, rate)
    high = np.maximum(high, (centre + half) / (trials + z**2)).clip(rate, 1)
    return list(zip(low.tolist(), high.tolist(), strict=True))
