"""LFW's protocol: each fold is scored at the threshold that is best on the others."""

import numpy as np

from facewright.arrays import BoolArray, FloatArray, IntArray


def best_threshold(scores: FloatArray, same: BoolArray) -> float:
    """Give the lowest threshold with the fewest errors, midway between two scores."""
    values = np.unique(scores).astype(np.float64)
    candidates = np.concatenate([[-np.inf], (values[:-1] + values[1:]) / 2, [np.inf]])
    refused = np.searchsorted(np.sort(scores[same]), candidates)
    stopped = np.searchsorted(np.sort(scores[~same]), candidates)
    return float(candidates[np.argmax(stopped - refused)])


def right_pairs(scores: FloatArray, same: BoolArray, folds: IntArray) -> BoolArray:
    """Judge each pair. One that lacks a face (minus infinity) is wrong, whatever its kind."""
    scored, right = np.isfinite(scores), np.empty(len(scores), np.bool_)
    for fold in np.unique(folds):
        others = scored & (folds != fold)
        matches = scores > np.float64(best_threshold(scores[others], same[others]))
        right[folds == fold] = (scored & (matches == same))[folds == fold]
    return right
