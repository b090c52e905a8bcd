"""The privacy audit: measures what a candidate gives away, and says whether it may be released."""

from dataclasses import dataclass
from typing import Any

from facewright.arrays import BoolArray, Embeddings
from facewright.data.faceset import FaceSet
from facewright.models.packs import Pack
from facewright.privacy.config import AuditConfig
from facewright.privacy.figures import Measurements, measure
from facewright.privacy.inspection import inspect_candidate
from facewright.privacy.verdict import Verdict, rule

CAVEAT = (
    "The judge is the recogniser that guided the generator. Another recogniser, or a person who "
    "knows the hair, clothes or scene, may re-identify more."
)

_VERSION = 1


@dataclass(frozen=True)
class Audit:
    """The verdict on a candidate, and the aggregates behind it."""

    verdict: Verdict
    reasons: list[str]
    """Why it did not pass."""
    limits: dict[str, float]
    """What each gated figure had to meet, with the allowance for luck."""
    measurements: Measurements

    def metrics(self) -> dict[str, float]:
        """Give the figures, and whether the candidate passed."""
        return self.measurements.figures | {"passed": float(self.verdict == "passed")}

    def to_json(self) -> dict[str, Any]:
        """Give the result as plain lists and dicts."""
        return {
            "version": _VERSION,
            "verdict": self.verdict,
            "reasons": self.reasons,
            "caveat": CAVEAT,
            "metrics": self.metrics(),
            "limits": self.limits,
            "histograms": self.measurements.histograms,
        }


def audit_release(
    faces: FaceSet,
    embeddings: Embeddings,
    candidate: FaceSet,
    unseen: BoolArray,
    pack: Pack,
    config: AuditConfig,
    workers: int | None = None,
) -> Audit:
    """Judge a candidate against its originals, with the pack's detector and recogniser.

    `embeddings` (the pack's) and `unseen` (people whom the generator was not trained on) are row
    for row with `faces`. The candidate may be in any order.
    """
    if not len(faces) == len(embeddings) == len(unseen):
        raise ValueError(
            f"expected {len(faces)} embeddings and flags, got {len(embeddings)} and {len(unseen)}"
        )
    inspection = inspect_candidate(faces, candidate, pack, workers)
    measured = measure(embeddings, inspection, faces.identities, unseen, config.false_accept_rate)
    return Audit(*rule(measured.figures, config), measured)
