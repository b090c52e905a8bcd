"""A version of a workspace: the stages that were up to date together, and the hashes they share."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pydantic import Field

from facewright.config import Config
from facewright.workspace.findings import Findings

PREFLIGHT, PARAMS, SALT, CHOICES = "preflight", "params.yaml", "inputs/salt", "inputs/choices.csv"
PRODUCTS = {
    "ingest": "faces",
    "teacher": "teacher",
    "deduplicate": "dataset",
    "train": "model",
    "train_deid": "generator",
    "train_judge": "judge",
    "train_attacker": "attacker",
    "release": "release",
}
"""The data and the models that a photo can reach, by the stage that makes it."""


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


class Summary(Config):
    """The little of a stage's findings that lineage shows without the data."""

    figures: dict[str, float] = Field(default_factory=dict)
    verdict: str | None = None
    checks: dict[str, str] = Field(default_factory=dict)
    licences: list[str] = Field(default_factory=list)
    """The terms of pretrained models that the stage uses beside the pack."""

    @classmethod
    def of(cls, metrics_file: bytes) -> Self:
        found = Findings.parse(metrics_file)
        figures, details = found.metrics, found.details
        # Most names with a slash are per group, and a group is named after a value in the data.
        wanted = (name for name in figures if "/" not in name or name.startswith("choices/"))
        return cls(
            figures={name: figures[name] for name in wanted},
            verdict=details.get("verdict") or details.get("teacher"),
            checks={x["statistic"]: x["result"] for x in details.get("checks", [])},
            licences=details.get("licences", []),
        )


class Step(Config):
    """A stage's entry in `dvc.lock`: its params, and the DVC hash of each dep and out."""

    name: str
    params: dict[str, Any]
    deps: dict[str, str]
    outs: dict[str, str]
    found: Summary = Summary()
    made: bool = False
    """Whether the run that recorded it ran it."""
    sha256: str | None = None
    """That of the recogniser that it made, by which a copy of the file is known."""

    @cached_property
    def key(self) -> str:
        return digest_of([self.name, self.params, self.deps, self.outs])

    @property
    def kind(self) -> str:
        return self.name.partition("@")[0]

    @property
    def metrics(self) -> str | None:
        return next((path for path in self.outs if within(path, "metrics")), None)

    @property
    def product(self) -> str | None:
        """Name what it made, unless that is a withheld release or a teacher that stayed on."""
        if self.kind == "teacher" and self.found.verdict != "promoted":
            return None
        if self.kind == "release" and self.found.figures.get("released") == 0:
            return None
        return PRODUCTS.get(self.kind)

    @property
    def out(self) -> str:
        """Its main out."""
        return min(self.outs, key=lambda path: (not within(path, "out"), path))

    @property
    def hash(self) -> str:
        return self.outs[self.out]

    def reads(self, other: "Step") -> bool:
        return any(within(x, y) or within(y, x) for x in self.deps for y in other.outs)


@dataclass(frozen=True, eq=False)
class Version:
    steps: dict[str, Step]

    @classmethod
    def of(cls, steps: Iterable[Step]) -> Self:
        return cls({step.name: step for step in steps})

    @cached_property
    def id(self) -> str:
        return digest_of(sorted(step.key for step in self.steps.values()))[:12]

    @cached_property
    def files(self) -> dict[str, str]:
        """The DVC hash of each file or folder that it consists of."""
        steps = self.steps.values()
        salt = dict(dep for step in steps for dep in step.deps.items() if dep[0] == SALT)
        return salt | {path: digest for step in steps for path, digest in step.outs.items()}

    @cached_property
    def _parents(self) -> dict[str, list[str]]:
        return {}

    def parents(self, name: str) -> list[str]:
        if name not in self._parents:
            step = self.steps[name]
            self._parents[name] = [x.name for x in self.steps.values() if step.reads(x)]
        return self._parents[name]

    def behind(self, *names: str) -> "Version":
        """Keep these steps and all that they depend on, each after what it reads."""
        kept: dict[str, Step] = {}

        def visit(name: str) -> None:
            if name not in kept:
                for parent in self.parents(name):
                    visit(parent)
                kept[name] = self.steps[name]

        for name in names:
            visit(name)
        return Version(kept)

    def coherent(self) -> "Version":
        """Drop the steps that read an older hash than their neighbours wrote, and what follows."""
        kept: dict[str, Step] = {}
        for name, step in self.behind(*self.steps).steps.items():
            agrees = all(self.files.get(path, old) == old for path, old in step.deps.items())
            if agrees and all(parent in kept for parent in self.parents(name)):
                kept[name] = step
        return Version(kept)
