"""What a stage found: aggregates only, so that they may go to MLflow and into any report."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from facewright.files import write_text


@dataclass(frozen=True)
class Findings:
    metrics: dict[str, float]
    details: dict[str, Any]
    """Curves, histograms and verdicts."""

    def save(self, file: Path) -> None:
        # `dvc metrics show` passes over lists, so inside one the details stay out of its table.
        numbers = {name: value for name, value in self.metrics.items() if math.isfinite(value)}
        write_text(file, json.dumps({**numbers, "details": [self.details]}, indent=1) + "\n")

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls.parse(file.read_bytes())

    @classmethod
    def parse(cls, saved: bytes) -> Self:
        content = json.loads(saved)
        details = content.pop("details")[0]
        return cls(content, details)

    def under(self, prefix: str) -> dict[str, float]:
        """Give the metrics named `prefix/...`, by the rest of their names."""
        start = f"{prefix}/"
        return {k.removeprefix(start): v for k, v in self.metrics.items() if k.startswith(start)}


def prefixed(prefix: str, metrics: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in metrics.items()}


def load_findings(folder: Path, stages: Iterable[str]) -> dict[str, Findings]:
    """Read the findings of these stages. `clean@1` goes by the name `clean_1`."""
    wanted = {stage.replace("@", "_") for stage in stages}
    files = sorted(folder.glob("*.json"))
    return {f.stem: Findings.load(f) for f in files if f.stem in wanted}
