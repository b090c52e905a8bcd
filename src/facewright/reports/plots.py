"""The plots of a stage's findings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from facewright.evaluation.result import Result
from facewright.reports.charts import result_charts
from facewright.reports.drawing import literal, new_axes, png
from facewright.reports.privacy_plots import privacy_plots
from facewright.workspace.findings import Findings

_DASHES = ("--", ":", "-.")


def _histogram(title: str, histogram: Mapping[str, Any]) -> Figure:
    figure, axes = new_axes(title)
    for name, counts in histogram["series"].items():
        shares = np.divide(counts, max(sum(counts), 1))
        axes.stairs(shares, histogram["edges"], fill=True, alpha=0.6, label=name)
    for index, (name, value) in enumerate(histogram["marks"].items()):
        label = f"{name.replace('_', ' ')} {value:.3f}"
        axes.axvline(value, color="#222", lw=1, ls=_DASHES[index % len(_DASHES)], label=label)
    axes.set_xlabel("Cosine", fontsize=9)
    axes.set_ylim(top=axes.get_ylim()[1] * 1.3)
    axes.legend(fontsize=7.5, loc="upper left", framealpha=0.9, edgecolor="none")
    return figure


def _distribution(title: str, distribution: Mapping[str, Any]) -> Figure:
    figure, axes = new_axes(literal(title))
    bins = [name[:22] for name in distribution["bins"]]
    places = np.arange(len(bins))
    for when, shift in (("before", -0.2), ("after", 0.2)):
        total = sum(distribution[when])
        label = f"{when} cleaning: {total:,} {distribution['unit']}"
        axes.bar(places + shift, np.divide(distribution[when], max(total, 1)), 0.4, label=label)
    axes.set_xticks(places, list(map(literal, bins)))
    if len(bins) * max(map(len, bins)) > 65:
        for tick in axes.get_xticklabels():
            tick.set(rotation=30, ha="right", rotation_mode="anchor")
        figure.subplots_adjust(bottom=0.27)
    axes.set_ylim(top=axes.get_ylim()[1] * 1.2)
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(axes.get_ylim()[1], 1.001)])
    axes.legend(fontsize=7.5, loc="upper center", ncols=2, frameon=False)
    return figure


def stage_plots(findings: Findings) -> dict[str, bytes]:
    """Draw a stage's histograms, distributions and curves as PNG files, by title."""
    histograms = findings.details.get("histograms", {})
    figures = {title: _histogram(title, histogram) for title, histogram in histograms.items()}
    for title, distribution in findings.details.get("distributions", {}).items():
        figures[title] = _distribution(title, distribution)
    figures |= privacy_plots(findings)
    plots = {title: png(figure) for title, figure in figures.items()}
    records = findings.details.get("results", {})
    results = {name: Result.from_record(record) for name, record in records.items()}
    return plots | (result_charts(results) if results else {})
