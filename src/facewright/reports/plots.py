"""The plots of a stage's findings."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from facewright.reports.findings import Findings

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")
_DASHES = ("--", ":", "-.")


def _axes(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 3.2), dpi=150)
    figure.subplots_adjust(left=0.13, right=0.96, bottom=0.15, top=0.9)
    axes = figure.add_subplot()
    axes.set_title(title, fontsize=10, loc="left")
    axes.set_prop_cycle(color=_COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _histogram(title: str, histogram: Mapping[str, Any]) -> Figure:
    figure, axes = _axes(title)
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


def _det(results: Mapping[str, Any]) -> Figure:
    figure, axes = _axes("False non-match rate over all pairs")
    for name, result in results.items():
        axes.step(result["curve"]["fmr"], result["curve"]["fnmr"], where="post", label=name)
    axes.set_xscale("log")
    axes.set_xlabel("False match rate", fontsize=9)
    axes.set_ylim(-0.02 * max(axes.get_ylim()[1], 0.01), max(axes.get_ylim()[1], 0.01))
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, frameon=False)
    return figure


def _distribution(title: str, distribution: Mapping[str, Any]) -> Figure:
    figure, axes = _axes(_literal(title))
    bins = [name[:22] for name in distribution["bins"]]
    places = np.arange(len(bins))
    for when, shift in (("before", -0.2), ("after", 0.2)):
        total = sum(distribution[when])
        label = f"{when} cleaning: {total:,} {distribution['unit']}"
        axes.bar(places + shift, np.divide(distribution[when], max(total, 1)), 0.4, label=label)
    axes.set_xticks(places, list(map(_literal, bins)))
    if len(bins) * max(map(len, bins)) > 65:
        for tick in axes.get_xticklabels():
            tick.set(rotation=30, ha="right", rotation_mode="anchor")
        figure.subplots_adjust(bottom=0.27)
    axes.set_ylim(top=axes.get_ylim()[1] * 1.2)
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(axes.get_ylim()[1], 1.001)])
    axes.legend(fontsize=7.5, loc="upper center", ncols=2, frameon=False)
    return figure


def _literal(text: str) -> str:
    """Keep Matplotlib from reading a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")


def stage_plots(findings: Findings) -> dict[str, bytes]:
    """Draw a stage's histograms, distributions and curves as PNG files, by title."""
    histograms = findings.details.get("histograms", {})
    figures = {title: _histogram(title, histogram) for title, histogram in histograms.items()}
    for title, distribution in findings.details.get("distributions", {}).items():
        figures[title] = _distribution(title, distribution)
    results = findings.details.get("verification", {})
    if any(result["curve"]["fmr"] for result in results.values()):
        figures["DET curve"] = _det(results)
    return {title: _png(figure) for title, figure in figures.items()}


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    FigureCanvasAgg(figure).print_png(file, metadata={"Software": None})  # type: ignore[no-untyped-call]
    return file.getvalue()
