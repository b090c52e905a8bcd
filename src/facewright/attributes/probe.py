"""A linear classifier that learns an attribute from some faces, and is judged on other people."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from facewright.arrays import BoolArray, Crops, Embeddings, FloatArray, IntArray
from facewright.attributes.appearance import appearance
from facewright.attributes.scan import scan
from facewright.data.faceset import FaceSet

FEWEST_PEOPLE = 5
"""With the attribute, and without. It is also the number of folds."""
_RESAMPLES = 2000
_INVERSE_PENALTY = 0.01


@dataclass(frozen=True, eq=False)
class Probe:
    attribute: str
    look_weights: FloatArray
    embedding_weights: FloatArray
    bias: float
    accuracy: float
    """Over all labelled faces, each judged by a probe that never saw that person."""
    majority_rate: float
    """The accuracy of always giving the commoner answer."""
    gain_low: float
    """The 95% lower bound, over people, of accuracy less the majority rate."""

    def _look_scores(self, crops: Crops) -> FloatArray:
        return appearance(self.attribute, crops) @ self.look_weights

    def scores(
        self, faces: FaceSet, embeddings: Embeddings, rows: IntArray, workers: int | None
    ) -> FloatArray:
        """Score these faces. Above zero is yes."""
        looks = scan(f"Labelling {self.attribute}", self._look_scores, faces.select(rows), workers)
        return looks + (embeddings @ self.embedding_weights)[rows] + np.float32(self.bias)


def can_judge(answers: BoolArray, people: IntArray) -> bool:
    """Say whether enough people give each answer for every fold to learn both."""
    return min(len(np.unique(people[side])) for side in (answers, ~answers)) >= FEWEST_PEOPLE


def _folds(answers: BoolArray, person: IntArray) -> IntArray:
    """Deal people out in order of their share of yes, so that the folds are alike."""
    order = np.argsort(np.bincount(person, answers) / np.bincount(person), kind="stable")
    return np.argsort(order)[person] % FEWEST_PEOPLE


def fit_probe(
    attribute: str, faces: FaceSet, embeddings: Embeddings, answers: BoolArray, workers: int | None
) -> Probe:
    """Fit a probe to the appearance and the embeddings of labelled faces."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    looks = scan(f"Learning {attribute}", partial(appearance, attribute), faces, workers)
    features = np.hstack([looks, embeddings])
    person = np.unique(faces.identities, return_inverse=True)[1]
    scaler, linear = StandardScaler(), LogisticRegression(C=_INVERSE_PENALTY, max_iter=500)
    model = make_pipeline(scaler, linear)
    folds = PredefinedSplit(_folds(answers, person))
    right = cross_val_predict(model, features, answers, cv=folds) == answers
    commoner = answers == (answers.mean() > 0.5)
    gains, sizes = np.bincount(person, right.astype(float) - commoner), np.bincount(person)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    gain_low = np.quantile([gains[draw].sum() / sizes[draw].sum() for draw in draws], 0.05)
    model.fit(features, answers)
    weights = linear.coef_[0] / scaler.scale_
    bias = linear.intercept_[0] - weights @ scaler.mean_
    figures = map(float, (bias, right.mean(), commoner.mean(), gain_low))
    for_looks, for_embeddings = np.split(weights.astype(np.float32), [looks.shape[1]])
    return Probe(attribute, for_looks, for_embeddings, *figures)
