"""What a cleaning job found, for its caller and for its report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import IntArray
from facewright.attributes.attach import Attached
from facewright.attributes.config import AttributesConfig
from facewright.attributes.retention import after_moves, group_retention
from facewright.cleaning.cast import CastRound
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.ledger import count_fates, read_ledger
from facewright.cleaning.review import Review
from facewright.models.packs import Pack
from facewright.reports.retention import retention_findings
from facewright.reports.summary import PRIVATE_REPORT, REVIEW, summary_lines
from facewright.workspace.findings import Findings, prefixed

KEPT = "kept"


def findings_of(
    ledger: pa.Table, cast: CastRound, decisions: Decisions, review: Review
) -> dict[str, Findings]:
    """Give the aggregates under the names that the stages give them."""
    labels = pc.count_distinct(ledger["label"].filter(ledger["round"].is_valid())).as_py()
    metrics = prefixed("faces", cast.decisions.counts())
    metrics |= prefixed("calibration", cast.calibration.metrics())
    return {
        "ingest": Findings({"inputs": len(ledger), "faces": len(decisions), "people": labels}, {}),
        "clean_1": Findings(metrics, {"histograms": cast.calibration.histograms()}),
        "deduplicate": Findings(count_fates(ledger) | review.metrics(decisions), review.details()),
    }


def retention_of(
    attached: Attached, labels: IntArray, decisions: Decisions, config: AttributesConfig
) -> dict[str, Findings]:
    """Give retention by group likewise, or nothing where no face has an attribute."""
    attributes = after_moves(attached.attributes, attached.per_person, labels, decisions)
    found = retention_findings(group_retention(attributes, decisions, config.show))
    unmatched = Findings({"unmatched_rows": len(attached.unmatched)}, {})
    return {"attributes": unmatched} | ({"describe": found} if found.details["retention"] else {})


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
    def choices(self) -> dict[str, int]:
        """A person's choices in force by kind, the `unused`, and the faces `overruled`."""
        return self._counts("choices")

    @property
    def retention(self) -> list[dict[str, Any]]:
        """The share kept of each attribute group, with the fields of `GroupRetention`."""
        found = self.findings.get("describe")
        return list(found.details["retention"]) if found else []

    @property
    def outputs(self) -> dict[str, Path]:
        """Where the results are."""
        names = {"decisions": "decisions.csv", "report": PRIVATE_REPORT}
        names |= {"review": f"{REVIEW}/index.html"}
        names |= {"kept": KEPT} if self.pack else {}
        return {key: self.out / name for key, name in names.items()}

    def decisions(self) -> pa.Table:
        """Read the table with a row per input."""
        return read_ledger(self.out)

    def summary(self) -> list[tuple[str, str]]:
        """Give the headline results in words."""
        lines = summary_lines(self.findings, "files" if self.pack else "rows")
        attached = self.findings.get("attributes")
        if attached and (rows := attached.metrics["unmatched_rows"]):
            lines.append(("Warning", f"attribute rows about no photo or label here: {rows:,}"))
        return lines

    def to_json(self) -> dict[str, Any]:
        """Give the results as JSON-able values."""
        counts = self.findings["deduplicate"].metrics
        return {
            **{name: counts[name] for name in ("inputs", "kept", "people")},
            "kept_as": self.kept_as,
            "dropped": self.dropped,
            "thresholds": self.thresholds,
            "choices": self.choices,
            "retention": self.retention,
            "models": self.pack.name if self.pack else None,
            "out": str(self.out),
            "outputs": {key: str(path) for key, path in self.outputs.items()},
        }
