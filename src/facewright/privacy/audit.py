"""The privacy audit: measures what a candidate gives away, and says whether it may be released."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facewright.arrays import BoolArray, Embeddings, IntArray
from facewright.evaluation.result import Estimate
from facewright.models.packs import Pack
from facewright.privacy.clips import measure_motion
from facewright.privacy.config import GUIDE, LOOKS, AuditConfig
from facewright.privacy.detection import measure_detection
from facewright.privacy.hearing import Comparison, Hearing
from facewright.privacy.inspection import Paired, count_tagged, embed_versions, own_scores
from facewright.privacy.judges import Judge, require_independent
from facewright.privacy.known_pairs import known_pairs_curve
from facewright.privacy.linkage import match_threshold
from facewright.privacy.projection import project
from facewright.privacy.sample import sample_people, spread_over_people
from facewright.privacy.shares import Figures, exactly
from facewright.privacy.verdict import Evidence, Ruling, rule
from facewright.privacy.versions import ORIGINAL, RELEASED

_VERSION = 2


@dataclass(frozen=True)
class Case:
    """A candidate, and what is known of it. Arrays are row for row with `faces`."""

    faces: Paired
    embeddings: Embeddings
    """Of the originals, by the pack's recogniser, which guided the generator and did the check."""
    unseen: BoolArray
    """The faces of people whom neither the generator nor a judge was trained on."""
    pack: Pack
    generator: Path | None = None
    """Without it, nothing is measured on clips."""
    is_rotation: bool = False


@dataclass(frozen=True)
class Audit:
    """The ruling on a candidate, and the aggregates behind it."""

    ruling: Ruling
    evidence: Evidence
    plots: dict[str, Any]

    def figures(self) -> dict[str, Estimate]:
        """Give every figure, named SOURCE/VERSION/FIGURE."""
        curve = self.evidence.known_pairs or {}
        sources = {hearing.name: hearing.figures for hearing in self.evidence.hearings}
        return {
            f"{source}/{version}/{name}": found
            for source, versions in (sources | {LOOKS: dict(self.evidence.looks)}).items()
            for version, figures in versions.items()
            for name, found in figures.items()
        } | {f"known_pairs/{pairs}": found for pairs, found in curve.items()}

    def metrics(self) -> dict[str, float]:
        """Give the figures, the worst leak that any judge saw, and whether the candidate passed."""
        released = [hearing.figures[RELEASED] for hearing in self.evidence.hearings]
        worst = {
            name: max(values)
            for name in ("reidentification", "rank1")
            if (values := [figures[name].value for figures in released if name in figures])
        }
        return {
            "passed": float(self.ruling.verdict == "passed"),
            **worst,
            "exposed_faces": max(self.evidence.exposed.values()),
            "tagged_faces": self.evidence.tagged,
            **{name: found.value for name, found in self.figures().items()},
        }

    def to_json(self) -> dict[str, Any]:
        """Give the rest of the result as plain lists and dicts."""
        spread = {name: [x.low, x.high] for name, x in self.figures().items() if x.people}
        return {
            "version": _VERSION,
            "verdict": self.ruling.verdict,
            "reasons": self.ruling.faults + self.ruling.doubts,
            "hearings": {hearing.name: hearing.to_json() for hearing in self.evidence.hearings},
            "limits": self.ruling.limits,
            "intervals": spread,
            **self.plots,
        }


def _hearings(judge: Judge, compared: Comparison, unseen: BoolArray) -> list[Hearing]:
    if judge.trained_here:
        return [compared.hear(judge, unseen)]
    return [compared.hear(judge), *([compared.hear(judge, unseen)] if unseen.any() else [])]


def _sample(case: Case, most: int) -> IntArray:
    """Choose among the faces that were drawn, if any were.

    Grey crops would thin a leak out. To some judges they resemble everybody, and would also raise
    the threshold of a match.
    """
    filled = case.faces.filled
    rows = np.flatnonzero(~filled | filled.all())
    return rows[sample_people(case.faces.identities[rows], case.unseen[rows], most)]


def _looks(
    case: Case, guide: Comparison, sample: Paired, config: AuditConfig, workers: int | None
) -> dict[str, Figures]:
    """Measure the faces that were drawn. How many were not is a figure of its own."""
    looks: dict[str, Figures] = {RELEASED: {}}
    drawn = sample.select(~sample.filled)
    drawn = drawn.select(spread_over_people(drawn.identities, config.detected_faces))
    if len(drawn.identities):
        looks = measure_detection(drawn, case.pack, workers)
        if case.generator and config.clips:
            crops = drawn.originals.crops(np.arange(len(drawn.identities))[: config.clips])
            threshold = match_threshold(guide.embeddings[ORIGINAL], guide.identities, guide.rate)
            motion = measure_motion(crops, case.generator, case.pack, threshold, workers)
            looks = {version: of | motion.get(version, {}) for version, of in looks.items()}
    looks[RELEASED]["filled"] = exactly(case.faces.filled.mean())  # of all crops, so no interval
    return looks


def audit_release(
    case: Case, others: Sequence[Judge], config: AuditConfig, workers: int | None = None
) -> Audit:
    """Hear the guide and the `others` on a sample. The guide also screens every single face."""
    faces, rate = case.faces, config.false_accept_rate
    about = f"the recogniser of the pack {Path(case.pack.name).name}"
    guide = Judge(GUIDE, "guide", case.pack.recogniser, about)
    for judge in others:
        if judge.role == "independent":
            require_independent(judge, guide)
    rows = _sample(case, config.compared_faces)
    sample, unseen = faces.select(rows), case.unseen[rows]
    hearings, exposed, comparisons = [], {}, []
    for judge in (guide, *others):
        heard = unseen | (not judge.trained_here)
        if not heard.any():
            continue
        seen = embed_versions(
            sample.select(heard), judge.model, f"Judging by {judge.name}", workers
        )
        comparisons.append(compared := Comparison.of(seen, sample.identities[heard], rate))
        hearings += _hearings(judge, compared, unseen[heard])
        if not judge.trained_here:  # one that was has learnt to know a photo by its surroundings
            exposed[judge.name] = compared.count_exposed(compared.own_scores)

    by_guide, rest = comparisons[0], np.setdiff1d(np.arange(len(case.unseen)), rows)
    scores = own_scores(faces.released, case.embeddings, rest, guide.model, workers)
    exposed[GUIDE] += by_guide.count_exposed(scores)
    curve = None
    if case.is_rotation:
        curve = known_pairs_curve(
            by_guide.embeddings, sample.identities, unseen, rate, [config.known_pairs]
        )
    looks = _looks(case, by_guide, sample, config, workers)
    evidence = Evidence(hearings, looks, exposed, count_tagged(faces.released), curve)
    plots = {
        "histograms": by_guide.histograms(),
        "projection": project(by_guide.embeddings, sample.identities, unseen),
    }
    return Audit(rule(evidence, config), evidence, plots)
