"""Verification on a list of pairs, as LFW and its relatives define it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from facewright.arrays import BoolArray, FloatArray, IntArray
from facewright.evaluation.benchmark_faces import Embedded
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.fairness import disparities
from facewright.evaluation.folds import right_pairs
from facewright.evaluation.pair_lists import PairList
from facewright.evaluation.result import TOO_FEW, Estimate, Result, Unmeasured
from facewright.evaluation.trials import Estimates, Resampling, Scored, pair_cosines, verify
from facewright.similarity.vectors import normalise

_POWERS = 3


def _resampled_accuracy(
    right: BoolArray, pairs: IntArray, same: BoolArray, by: Resampling
) -> list[float]:
    """Reweight the judged pairs. The thresholds stay, and so does the share of each kind."""
    kinds = [(right[same], by.people[pairs[:1, same]]), (right[~same], by.people[pairs[:, ~same]])]

    def accuracy(drawn: IntArray) -> float:
        weights = [(judged, drawn[people].prod(axis=0)) for judged, people in kinds]
        return float(sum(len(x) * (w @ x) / w.sum() for x, w in weights) / len(right))

    with np.errstate(invalid="ignore"):
        return list(map(accuracy, by.draws()))


def _score(listed: PairList, scores: FloatArray, part: slice, by: Resampling) -> Scored:
    scores, pairs, same = scores[part], listed.pairs[:, part], listed.same[part]
    estimates, figures, curves = verify(scores, pairs, same, by, _POWERS)
    folds = np.unique(listed.folds[part], return_inverse=True)[1]
    if not folds.any():
        return Scored({"accuracy": TOO_FEW} | estimates, figures, curves)
    right = right_pairs(scores, same, folds)
    by_fold = np.bincount(folds, right) / np.bincount(folds)
    replicates = np.array(_resampled_accuracy(right, pairs, same, by))
    figures["accuracy_std"] = float(by_fold.std(ddof=1))
    figures |= {f"fold_accuracies/{at}": one for at, one in enumerate(by_fold.tolist(), 1)}
    accuracy = by.estimate(by_fold.mean(), replicates, pairs[0])
    return Scored({"accuracy": accuracy, **estimates}, figures, curves)


def _error(accuracy: Estimate | Unmeasured) -> Estimate | Unmeasured:
    if not isinstance(accuracy, Estimate):
        return accuracy
    value, low, high = 1 - accuracy.value, 1 - accuracy.high, 1 - accuracy.low
    return replace(accuracy, value=value, low=low, high=high, replicates=1 - accuracy.replicates)


def _score_groups(listed: PairList, scores: FloatArray, by: Resampling) -> Scored:
    """Score each group at its own thresholds. The accuracy is their mean, as RFW reports it."""
    estimates, figures, curves = verify(scores, listed.pairs, listed.same, by, _POWERS)
    accuracies = []
    for name, part in listed.groups.items():
        group = _score(listed, scores, part, by)
        accuracies.append(group.estimates["accuracy"])
        estimates |= {f"subsets/{name}/{key}": one for key, one in group.estimates.items()}
        figures |= {f"subsets/{name}/{key}": one for key, one in group.figures.items()}
        curves |= {f"{kind}/{name}": one for kind, one in group.curves.items()}
    mean: Estimates = {"accuracy": TOO_FEW}
    measured = [one for one in accuracies if isinstance(one, Estimate)]
    if len(measured) == len(accuracies):
        replicates = np.mean([one.replicates for one in measured], axis=0)
        value = float(np.mean([one.value for one in measured]))
        mean["accuracy"] = by.estimate(value, replicates, listed.pairs[0])
    sizes = [part.stop - part.start for part in listed.groups.values()]
    apart = disparities(list(map(_error, accuracies)), sizes, by.config.confidence)
    estimates |= {f"fairness/{name}": one for name, one in apart.items()}
    return Scored(mean | estimates, figures, curves)


def score_pair_list(listed: PairList, faces: Iterable[Embedded], config: EvaluateConfig) -> Result:
    """Score the vectors of each photo in order, or else of the two sides of each pair in turn."""
    parts = list(faces)
    views = np.concatenate([part.vectors for part in parts])
    vectors = views.sum(axis=1, dtype=np.float64)
    vectors[~np.isfinite(vectors).all(axis=1)] = 0
    embeddings, rows = normalise(vectors), listed.pairs
    if len(embeddings) != len(listed.photos):
        rows = np.arange(len(embeddings)).reshape(len(listed.same), 2).T
    scores, by = pair_cosines(embeddings, rows), Resampling(listed.people, listed.data, config)
    found = (
        _score_groups(listed, scores, by)
        if listed.groups
        else _score(listed, scores, slice(None), by)
    )
    reasons = Counter(reason for part in parts for reason in part.reasons)
    counts: dict[str, float] = {
        "people": int(listed.people.max()) + 1,
        "faces": len(listed.photos),
        "failed_faces": len(
            np.unique(listed.pairs[np.count_nonzero(embeddings, axis=1)[rows] == 0])
        ),
        **{f"failures/{reason}": count for reason, count in sorted(reasons.items())},
    }
    about = {"test_set": listed.name, "flip": "yes" if views.shape[1] > 1 else "no"}
    figures = counts | found.figures
    return Result(
        "pairs", listed.data, config.confidence, found.estimates, figures, found.curves, about
    )
