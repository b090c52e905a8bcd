"""The methods that the benchmarks of cleaning compare, how they are tuned, and how scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from facewright.arrays import BoolArray, Embeddings, FloatArray, IntArray
from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig, PaperConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.duplicates import Photos, drop_final_copies
from facewright.demo.planting import Planting
from facewright.errors import UserError

HEADER = """\
| Noise | Method | Errors | Purity | Retention | Splits merged | Wrong merges | Moved photos \
returned | Copies removed | Distinct photos taken for copies |
|---|---|---|---|---|---|---|---|---|---|"""


@dataclass(frozen=True, eq=False)
class Noisy:
    embeddings: Embeddings
    planting: Planting
    photos: Photos | None


class Outcome(NamedTuple):
    identities: IntArray
    kept: BoolArray
    false_copies: int = 0


class Method(NamedTuple):
    clean: Callable[..., Outcome]
    grid: dict[str, Sequence[float]]
    """The values to try for each setting. The search starts from the middle ones."""


def facewright(noisy: Noisy, config: CleanConfig) -> Outcome:
    embeddings, planting, photos = noisy.embeddings, noisy.planting, noisy.photos
    decisions, calibration = clean_embeddings(embeddings, planting.labels, config, photos=photos)
    decisions = drop_final_copies(embeddings, photos, decisions, config, calibration.metrics())
    copies = np.flatnonzero(decisions.reasons == Reason.DUPLICATE)
    mistaken = planting.photos[copies] != planting.photos[decisions.compared_with[copies]]
    return Outcome(decisions.identities, decisions.kept, int(mistaken.sum()))


def paper(
    noisy: Noisy, similarity: float, min_samples: int, merge: float, delete: float, duplicate: float
) -> Outcome:
    cosines = PaperConfig(
        similarity=(similarity,), merge=merge, delete=delete, duplicate=duplicate, overlap=1
    )
    return facewright(noisy, CleanConfig(paper=cosines, min_samples=min_samples))


@cache
def _label_issues(noisy: Noisy, c: float) -> BoolArray:
    """Run confident learning on a logistic regression's out-of-fold probabilities."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale

    labels, model = noisy.planting.labels, LogisticRegression(C=c, max_iter=300)
    features = scale(noisy.embeddings.astype(np.float64))
    chances = cross_val_predict(model, features, labels, cv=3, method="predict_proba")
    return find_label_issues(labels, chances, n_jobs=1)


@cache
def _typicality(noisy: Noisy, k: int) -> FloatArray:
    from cleanlab.outlier import OutOfDistribution

    return OutOfDistribution(params={"k": k}).fit_score(features=noisy.embeddings, verbose=False)


def cleanlab(noisy: Noisy, c: float, k: int, outliers: float) -> Outcome:
    """Drop the label issues, and this share of faces with the lowest outlier scores."""
    scores = _typicality(noisy, k)
    kept = ~_label_issues(noisy, c) & (scores >= np.quantile(scores, outliers))
    return Outcome(noisy.planting.labels, kept)


METHODS = {
    **{
        name: Method(partial(facewright, config=CleanConfig(clustering=name)), {})
        for name in ("dbscan", "kmeans", "hierarchical")
    },
    # The cosines are in the range of the offline pack's scores.
    "paper": Method(
        paper,
        {
            "similarity": np.arange(920, 951, 2.5) / 1000,
            "min_samples": (2, 3, 4),
            "merge": np.arange(965, 991, 2.5) / 1000,
            "delete": np.arange(960, 986, 2.5) / 1000,
            "duplicate": np.arange(988, 1000) / 1000,
        },
    ),
    "cleanlab": Method(
        cleanlab,
        {"outliers": np.arange(21) / 40, "k": (2, 3, 5, 10), "c": (0.001, 0.01, 0.1)},
    ),
}


def errors(noisy: Noisy, outcome: Outcome) -> int:
    """Count faces kept under a wrong identity, good photos lost, and copies and splits left."""
    score = noisy.planting.score(outcome.identities, outcome.kept)
    left = sum(kind.planted - kind.found for kind in (score.copies, score.splits))
    return round((1 - score.purity) * outcome.kept.sum()) + score.good_lost + left


def tuned(method: Method, noisy: Noisy) -> dict[str, float]:
    """Improve one setting at a time, against the truth, until none removes another error."""

    @cache
    def cost(**settings: float) -> float:
        try:
            return errors(noisy, method.clean(noisy, **settings))
        except (UserError, ValidationError):
            return np.inf

    best, before = {name: values[len(values) // 2] for name, values in method.grid.items()}, {}
    while best != before:
        before = best
        for name, values in method.grid.items():
            costs = np.array([cost(**best | {name: value}) for value in values])
            if costs.min() < cost(**best):
                ties = np.flatnonzero(costs == costs.min())
                best = best | {name: values[ties[len(ties) // 2]]}
    return best


def row_of(name: str, noise: float, sets: list[Noisy], outcomes: list[Outcome]) -> str:
    """Give rates as their range over the seeds, and counts as their sum."""
    pairs = list(zip(sets, outcomes, strict=True))
    scores = [noisy.planting.score(made.identities, made.kept) for noisy, made in pairs]

    def span(rates: list[float]) -> str:
        return " to ".join(dict.fromkeys(f"{rate:.4f}" for rate in (min(rates), max(rates))))

    def share(counts: list[tuple[int, int]]) -> str:
        return "{:,} of {:,}".format(*np.sum(counts, axis=0))

    cells = (
        f"{noise:.0%}",
        name,
        f"{sum(errors(*pair) for pair in pairs):,}",
        span([of.purity for of in scores]),
        span([of.retention for of in scores]),
        share([(of.splits_merged, of.splits.planted) for of in scores]),
        str(sum(of.wrong_merges for of in scores)),
        share([(of.moved_returned, of.moved.planted) for of in scores]),
        share([(of.copies.found, of.copies.planted) for of in scores]),
        share([(made.false_copies, len(np.unique(of.planting.photos))) for of, made in pairs]),
    )
    return f"| {' | '.join(cells)} |"
