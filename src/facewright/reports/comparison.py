"""Models side by side. A difference is given only between results on the same data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from facewright.evaluation.bootstrap import spread_estimate
from facewright.evaluation.result import REMAINING, Estimate, Result
from facewright.reports import benchmarks
from facewright.reports.fruits import headline_rate
from facewright.workspace.findings import prefixed

LATENCY = "latency/median_ms"
_HIGHER_IS_BETTER = ("accuracy", "tar_at_far", "rank", "tpir_at_fpir")

Verdict = Literal["better", "worse", "no clear difference"]


def with_latency(result: Result, times: Mapping[str, float], cpu: str) -> Result:
    """Add figures named as `Latency.metrics` names them."""
    figures = result.figures | prefixed("latency", times)
    return replace(result, figures=figures, about=result.about | {"cpu": cpu})


@dataclass
class Entrant:
    """A model or a run, and what is known of it."""

    name: str
    origin: str
    results: dict[str, Result]
    """By the name of the test set."""
    settings: dict[str, str] = field(default_factory=dict)
    data: dict[str, str] = field(default_factory=dict)
    """Hashes and counts of what it was made from."""
    address: str | None = None
    """Its place in the registry."""
    notes: list[str] = field(default_factory=list)

    @property
    def timed(self) -> Result | None:
        return next((x for x in self.results.values() if LATENCY in x.figures), None)

    def is_model(self, sha256: str) -> bool:
        """Tell by the recogniser's hash, as a version's number differs between registries."""
        return any(x.about.get("recogniser") == sha256 for x in self.results.values())

    @property
    def caveats(self) -> list[str]:
        """The notes, and any overlap that its results report, each to follow its name."""
        return self.notes + [
            f"trained on people who match those of {name}: {benchmarks.remaining_text(result)}"
            for name, result in self.results.items()
            if result.figures.get(REMAINING)
        ]


@dataclass(frozen=True)
class Change:
    """A model's figure less the reference's."""

    value: float
    low: float
    high: float
    sign: int
    """1 where a rise is a gain, and -1 where it is a loss."""

    @property
    def gain(self) -> float:
        return self.sign * self.value

    @property
    def verdict(self) -> Verdict:
        if self.low <= 0 <= self.high:
            return "no clear difference"
        return "better" if self.gain > 0 else "worse"


def change(old: Result, new: Result, name: str, among: int = 1) -> Change | None:
    """Subtract a figure in pairs of resamples, if both results have it on the same data.

    With `among` such figures judged at once, each interval takes its share of the error rate.
    """
    before, after = old.estimates.get(name), new.estimates.get(name)
    if old.data != new.data or not (isinstance(before, Estimate) and isinstance(after, Estimate)):
        return None
    # Fewer resamples are the first of the same sequence.
    shared = min(len(before.replicates), len(after.replicates))
    paired = after.replicates[:shared] - before.replicates[:shared]
    if len(np.unique(paired[~np.isnan(paired)])) < 2:
        # Two clean scores on a small set agree in every resample, and yet prove nothing.
        paired = paired[:0]
    found = spread_estimate(
        after.value - before.value,
        paired,
        min(before.people, after.people),
        1 - (1 - max(old.confidence, new.confidence)) / among,
        (after.low - before.high, after.high - before.low),
    )
    parts = name.split("/")
    rises = parts[2 if parts[0] == "subsets" else 0] in _HIGHER_IS_BETTER
    return Change(found.value, found.low, found.high, 1 if rises else -1)


def headline(*results: Result) -> str | None:
    """Name the figure by which these results of one protocol are judged, if all have one."""
    rate = results[0].protocol == "fruits" and headline_rate(*results)
    name = f"fnmr_at_fmr/{rate}" if rate else benchmarks.headline(results[0])
    measured = name and all(isinstance(x.estimates.get(name), Estimate) for x in results)
    return name if measured else None


@dataclass(frozen=True)
class Section:
    """The results on one test set, by model. The first is the reference."""

    name: str
    results: dict[str, Result]

    @property
    def reference(self) -> str:
        return next(iter(self.results))

    @property
    def paired(self) -> list[str]:
        """The other models that have the reference's data."""
        first, *others = self.results
        return [x for x in others if self.results[x].data == self.results[first].data]

    @property
    def unpaired(self) -> list[str]:
        return [x for x in list(self.results)[1:] if x not in self.paired]

    @property
    def headline(self) -> str | None:
        return headline(*self.results.values())

    def change(self, model: str, name: str) -> Change | None:
        return change(self.results[self.reference], self.results[model], name)

    def to_json(self) -> dict[str, Any]:
        differences = {
            model: {
                name: {"value": x.value, "interval": [x.low, x.high], "verdict": x.verdict}
                for name in self.results[model].estimates
                if (x := self.change(model, name))
            }
            for model in self.paired
        }
        return {
            "reference": self.reference,
            "headline": self.headline,
            "results": {model: result.to_json() for model, result in self.results.items()},
            "differences": differences,
            "unpaired": self.unpaired,
        }


def sections(entrants: list[Entrant]) -> list[Section]:
    """Gather results by their data, or failing that by the test set's name."""
    found: list[Section] = []
    for entrant in entrants:
        for name, result in entrant.results.items():
            free = [
                (first.data == result.data, section)
                for section in found
                for first in [section.results[section.reference]]
                if entrant.name not in section.results and first.protocol == result.protocol
            ]
            fitting = [x for same, x in free if same] or [x for _, x in free if x.name == name]
            if fitting:
                fitting[0].results[entrant.name] = result
            else:
                taken = any(section.name == name for section in found)
                found.append(Section(f"{name} of {entrant.name}" if taken else name, {}))
                found[-1].results[entrant.name] = result
    return found


def alike(values: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Keep the models that share a key with another. A pipeline and a one-shot run share none."""
    return {
        model: own
        for model, own in values.items()
        if any(own.keys() & of.keys() for other, of in values.items() if other != model)
    }


def differing(values: dict[str, dict[str, str]]) -> dict[str, dict[str, str | None]]:
    """Turn each model's values into each differing key's values."""
    known = alike(values)
    keys = sorted({key for of in known.values() for key in of})
    table = {key: {model: of.get(key) for model, of in known.items()} for key in keys}
    return {key: row for key, row in table.items() if len(set(row.values())) > 1}


def comparison_json(entrants: list[Entrant]) -> dict[str, Any]:
    models = {
        x.name: {
            "origin": x.origin,
            "address": x.address,
            "latency_ms": x.timed and x.timed.figures[LATENCY],
            "track": x.timed and x.timed.figures.get("latency/track"),
            "cpu": x.timed and x.timed.about["cpu"],
            "notes": x.caveats,
        }
        for x in entrants
    }
    return {
        "models": models,
        "test_sets": {section.name: section.to_json() for section in sections(entrants)},
        "settings": differing({x.name: x.settings for x in entrants}),
        "data": differing({x.name: x.data for x in entrants}),
    }
