"""The gate that a student must pass to take its teacher's place."""

from dataclasses import asdict, dataclass

import numpy as np

from facewright.arrays import Embeddings, IntArray
from facewright.evaluation.bootstrap import critical_value, resampled_fnmr
from facewright.evaluation.config import PromotionConfig
from facewright.evaluation.rates import supported_rates
from facewright.evaluation.scoring import score_pairs

_FALSE_MATCHES_PER_RATE = 10
_LOWEST_FMR = 1e-5


@dataclass(frozen=True)
class Verdict:
    """The gate's answer. The figures are None where there were too few people to judge."""

    promoted: bool
    people: int
    """Those with two or more faces."""
    teacher_error: float | None = None
    student_error: float | None = None
    gain: float | None = None
    gain_low: float | None = None
    """The lower confidence bound of the gain. The student is promoted if it is above zero."""

    def metrics(self) -> dict[str, float]:
        """Give the figures that were measured."""
        return {name: float(value) for name, value in asdict(self).items() if value is not None}


def judge_student(
    teacher_embeddings: Embeddings,
    student_embeddings: Embeddings,
    identities: IntArray,
    config: PromotionConfig,
) -> Verdict:
    """Promote the student only if a paired bootstrap over identities shows it to be better.

    A model's error is its FNMR, averaged over people and over the powers of ten of FMR that rest
    on enough false matches. Each model has its own thresholds, so their scales need not agree.
    """
    teacher = score_pairs(teacher_embeddings, identities)
    genuine = teacher.pairs_per_person
    people = int(np.count_nonzero(genuine))
    if people < config.min_identities:
        return Verdict(promoted=False, people=people)
    student = score_pairs(student_embeddings, identities)

    steady = supported_rates(teacher.impostor_pairs // _FALSE_MATCHES_PER_RATE) or [0.1]
    rates = [rate for rate in steady if rate >= _LOWEST_FMR]
    # People count equally, or the one with the most photos would decide alone.
    weights = np.divide(genuine > 0, np.maximum(genuine, 1), dtype=np.float32)
    teacher_error, student_error = (
        float(pairs.share_refused(pairs.false_non_matches(rates), weights).mean())
        for pairs in (teacher, student)
    )
    teacher_resamples, student_resamples = (
        resampled_fnmr(pairs, rates, weights, config.resamples, config.seed).mean(axis=1)
        for pairs in (teacher, student)
    )
    gain = teacher_error - student_error
    spread = float(np.std(teacher_resamples - student_resamples))
    gain_low = gain - critical_value(config.error_rate, people) * spread
    return Verdict(gain_low > 0, people, teacher_error, student_error, gain, gain_low)
