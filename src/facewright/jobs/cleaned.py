"""What a cleaning job found, for its caller and for its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from facewright.cleaning.cast import CastRound
from facewright.cleaning.ledger import count_fates, read_ledger
from facewright.models.packs import Pack
from facewright.reports.findings import Findings, prefixed
from facewright.reports.summary import PRIVATE_REPORT, summary_lines

KEPT = "kept"


def findings_of(ledger: pa.Table, cast: CastRound) -> dict[str, Findings]:
    """Give the aggregates under the names that the stages give them."""
    faces = ledger.select(["label", "reason"]).filter(ledger["round"].is_valid())
    labels = pc.count_distinct(faces["label"]).as_py()
    counts = {name: count for name, count in cast.decisions.counts().items() if name != "overlap"}
    metrics = prefixed("faces", counts) | prefixed("calibration", cast.calibration.metrics())
    return {
        "ingest": Findings({"inputs": len(ledger), "faces": len(faces), "people": labels}, {}),
        "clean_1": Findings(metrics, {"histograms": cast.calibration.histograms()}),
        "deduplicate": Findings(count_fates(ledger), {}),
    }


@dataclass(frozen=True)
class Cleaned:
    """A finished job. Every input is kept, or is counted in `dropped`."""

    out: Path
    pack: Pack | None
    """None where embeddings were given."""
    settings: Mapping[str, Any]
    findings: Mapping[str, Findings]

    def _counts(self, prefix: str) -> dict[str, int]:
        return {name: int(n) for name, n in self.findings["deduplicate"].under(prefix).items()}

    @property
    def kept_as(self) -> dict[str, int]:
        """The kept inputs, counted by reason."""
        return self._counts("kept_as")

    @property
    def dropped(self) -> dict[str, int]:
        """The other inputs, counted by reason."""
        return self._counts("dropped")

    @property
    def thresholds(self) -> dict[str, float]:
        """What was derived from the recogniser's scores."""
        return self.findings["clean_1"].under("calibration")

    @property
    def outputs(self) -> dict[str, Path]:
        """Where the results are."""
        names = {"decisions": "decisions.csv", "report": PRIVATE_REPORT}
        names |= {"kept": KEPT} if self.pack else {}
        return {key: self.out / name for key, name in names.items()}

    def decisions(self) -> pa.Table:
        """Read the table with a row per input."""
        return read_ledger(self.out)

    def summary(self) -> list[tuple[str, str]]:
        """Give the headline results in words."""
        return summary_lines(self.findings, "files" if self.pack else "rows")

    def to_json(self) -> dict[str, Any]:
        """Give the results as JSON-able values."""
        counts = self.findings["deduplicate"].metrics
        return {
            **{name: counts[name] for name in ("inputs", "kept", "people")},
            "kept_as": self.kept_as,
            "dropped": self.dropped,
            "thresholds": self.thresholds,
            "models": self.pack.name if self.pack else None,
            "out": str(self.out),
            "outputs": {key: str(path) for key, path in self.outputs.items()},
        }
