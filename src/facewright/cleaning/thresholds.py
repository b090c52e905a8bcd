"""Derives thresholds from a teacher's own scores, within labels against across labels.

Every constant here is a count, a share or a number of standard deviations. None is a cosine.
"""

from typing import NamedTuple, Self

import numpy as np

from facewright.arrays import Embeddings, FloatArray, IntArray
from facewright.cleaning.calibration import Evidence, LabelThresholds, MatchThresholds
from facewright.cleaning.centres import Centres, centre_scores
from facewright.cleaning.clustering import largest_cluster
from facewright.cleaning.config import MIN_FACES, MIN_LABELS, CleanConfig
from facewright.errors import UserError
from facewright.similarity.groups import Groups
from facewright.similarity.order import content_keys
from facewright.similarity.search import nearest
from facewright.similarity.spread import Mixture, Spread

_SAMPLED_LABELS, _SAMPLED_PER_LABEL, _PROBES = 1000, 32, 1000

_LEAST_SEPARATION = 0.8
_LEAST_STANDING_OUT = 0.12
_NOISE_RANGE = (0.05, 0.8)
_COST_OF_KEEPING_A_STRANGER = 4.0
_MINORITY_DEVIATIONS = -1.25
_MOVED_FACE_DEVIATIONS = -2.0
_MOVE_DEVIATIONS = 2.4
_LOOK_ALIKE_DEVIATIONS = 4.0


class LabelCalibration(NamedTuple):
    """The thresholds within labels, with the scores of faces against centres behind them."""

    labels: LabelThresholds
    to_centres: Mixture
    evidence: list[Evidence]


def _evenly(values: IntArray, most: int) -> IntArray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).astype(np.int64)]


def require_labels(count: int, which: str) -> None:
    """Refuse to calibrate on too few people."""
    if count < MIN_LABELS:
        raise UserError(
            f"Cleaning found {count} people, besides any held out, with {MIN_FACES} or more "
            f"{which}, and needs {MIN_LABELS} to learn what the recogniser's scores mean. "
            "Add people or photos."
        )


def _scores_across_labels(embeddings: Embeddings, groups: Groups) -> FloatArray:
    """Sample the cosines of faces with different labels."""
    sampled = _evenly(np.arange(len(groups)), _PROBES)
    rows = [_evenly(groups[group], _PROBES // len(sampled)) for group in sampled]
    owners = np.repeat(sampled, [len(of) for of in rows])
    faces = embeddings[np.concatenate(rows)]
    return np.asarray((faces @ faces.T)[owners[:, None] < owners])


def _sample(embeddings: Embeddings, groups: Groups) -> list[Embeddings]:
    sampled = _evenly(np.arange(len(groups)), _SAMPLED_LABELS)
    return [embeddings[_evenly(groups[group], _SAMPLED_PER_LABEL)] for group in sampled]


class PairScores(NamedTuple):
    """Sampled cosines of two faces with one label, and of two with different labels."""

    within: FloatArray
    across: FloatArray

    @classmethod
    def of(cls, embeddings: Embeddings, groups: Groups) -> Self:
        """Sample one or more labels."""
        within = [(of @ of.T)[np.triu_indices(len(of), 1)] for of in _sample(embeddings, groups)]
        return cls(np.concatenate(within), _scores_across_labels(embeddings, groups))

    def evidence(self, *marks: str) -> Evidence:
        """Name the scores for the report."""
        series = {"same label": self.within, "other label": self.across}
        return Evidence("Face to face", series, marks)

    @property
    def stand_out(self) -> bool:
        """Say whether clearly more pairs within labels score high than strangers do."""
        return bool(np.mean(self.within > np.quantile(self.across, 0.95)) >= _LEAST_STANDING_OUT)

    def alike(self) -> UserError:
        """Say that these scores do not tell people apart."""
        return UserError(
            "The recogniser cannot tell these people apart: photos with one label score "
            f"{np.median(self.within):.3f} at the median, and strangers "
            f"{np.median(self.across):.3f}. "
            "Check that each label is mostly one person, or use a better recogniser."
        )

    def unmix(self) -> Mixture:
        """Find the scores of one person and of strangers, or stop if they are much the same."""
        pairs = Mixture.unmix(self.within, self.across)
        if not self.stand_out or pairs.separation < _LEAST_SEPARATION:
            raise self.alike()
        return pairs


def rival_scores(centres: Centres) -> FloatArray:
    """Sample the scores of centres with their nearest other centre."""
    probes = _evenly(np.arange(len(centres)), _PROBES)
    return nearest(centres.vectors[probes], centres.vectors, skip=probes).scores


def calibrate_labels(
    embeddings: Embeddings, groups: Groups, config: CleanConfig
) -> LabelCalibration:
    """Derive the thresholds within labels, from a sample of labels whose copies are gone."""
    scores = PairScores.of(embeddings, groups)
    pairs = scores.unmix()
    same_person = pairs.same.at(0)
    # DBSCAN chains, so its radius is well inside the boundary; the centre wins back hard faces.
    neighbour = pairs.same.at(-pairs.separation / 2)

    clusters = [(of, largest_cluster(of, neighbour, config)) for of in _sample(embeddings, groups)]
    clusters = [(of, members) for of, members in clusters if members.sum() >= MIN_FACES]
    require_labels(len(clusters), "photos that agree")
    own = np.concatenate([centre_scores(of, members, same_person) for of, members in clusters])
    faces, members = map(np.concatenate, zip(*clusters, strict=True))
    owners = np.repeat(np.arange(len(clusters)), [len(of) for of, _ in clusters])
    centres = Centres.of(faces, owners, members, same_person)
    probes = _evenly(np.arange(len(faces)), _PROBES)
    others = (faces[probes] @ centres.vectors.T)[owners[probes, None] != centres.groups.labels]
    to_centres = Mixture.unmix(own, others)

    noise = float(np.clip(to_centres.noise, *_NOISE_RANGE))
    thresholds = LabelThresholds(
        same_person=same_person,
        strangers=pairs.strangers.at(0),
        separation=pairs.separation,
        noise=to_centres.noise,
        neighbour=neighbour,
        loose_neighbour=pairs.boundary(),
        member=to_centres.boundary(_COST_OF_KEEPING_A_STRANGER * noise / (1 - noise)),
        minority=to_centres.same.at(_MINORITY_DEVIATIONS),
    )
    evidence = [
        scores.evidence("neighbour"),
        Evidence("Face to centre", {"own label": own, "other label": others}, ("member", "move")),
    ]
    return LabelCalibration(thresholds, to_centres, evidence)


def calibrate_matches(
    embeddings: Embeddings, centres: Centres, within: LabelCalibration
) -> tuple[MatchThresholds, Evidence]:
    """Derive the thresholds between labels, from how close the nearest other person comes."""
    require_labels(len(centres), "photos that agree")
    to_centres, member = within.to_centres, within.labels.member
    probes = _evenly(np.arange(len(centres)), _PROBES)
    labels = (embeddings[centres.groups[probe]] for probe in probes)
    faces = np.array([of[content_keys(of).argmin()] for of in labels])
    face_rivals = nearest(faces, centres.vectors, skip=probes).scores
    centre_rivals = rival_scores(centres)
    # A few people understate how much strangers vary.
    width = to_centres.strangers.width * len(centres) / (len(centres) - 1)

    def beyond(rivals: FloatArray, deviations: float) -> float:
        # Only the median is used: split labels, which are what we look for, fill the upper tail.
        return Spread(Spread.of(rivals).middle, width).at(deviations)

    # Where strangers score very low, relatives still do not, so stay in the upper half of the gap.
    strangers = to_centres.strangers.at(0) / to_centres.same.at(0)
    look_alike = max(beyond(centre_rivals, _LOOK_ALIKE_DEVIATIONS), (strangers + 1) / 2)
    typical = to_centres.same.at(_MOVED_FACE_DEVIATIONS)
    thresholds = MatchThresholds(
        move=max(beyond(face_rivals, _MOVE_DEVIATIONS), typical, member),
        look_alike=look_alike,
        merge=(look_alike + 1) / 2,
    )
    series = {"nearest other label": centre_rivals}
    return thresholds, Evidence("Centre to centre", series, ("look_alike", "merge"))
