"""The privacy audit's plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from facewright.reports.drawing import new_axes
from facewright.workspace.findings import Findings

_MARKERS = {"original": "o", "released": "x"}


def _projection(points: Mapping[str, Any]) -> Figure:
    figure, axes = new_axes("t-SNE of the guide's embeddings; a colour for each unseen person")
    figure.subplots_adjust(left=0.04, bottom=0.1)
    for version, marker in _MARKERS.items():
        x, y = np.transpose(points[version])
        axes.scatter(
            x, y, 14, points["people"], marker=marker, cmap="tab10", vmin=-0.5, vmax=9.5, lw=0.9
        )
    axes.set_axis_off()
    keys = [Line2D([], [], c="#444", ls="", marker=marker) for marker in _MARKERS.values()]
    figure.legend(keys, list(_MARKERS), fontsize=8, frameon=False, loc="lower center", ncols=2)
    return figure


def _known_pairs(curve: Mapping[str, float], intervals: Mapping[str, list[float]]) -> Figure:
    figure, axes = new_axes("Unseen people re-identified once the rotation is fitted")
    pairs = list(map(int, curve))
    axes.plot(pairs, list(curve.values()), marker="o", ms=3)
    low, high = zip(*(intervals[f"known_pairs/{count}"] for count in pairs), strict=True)
    axes.fill_between(pairs, low, high, alpha=0.2)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("Known pairs of an original and its released face", fontsize=9)
    axes.set_ylim(bottom=0)
    return figure


def privacy_plots(findings: Findings) -> dict[str, Figure]:
    """Draw what an audit recorded. Other stages' findings give nothing."""
    figures = {}
    if points := findings.details.get("projection"):
        figures["t-SNE"] = _projection(points)
    if curve := findings.under("known_pairs"):
        figures["Known pairs"] = _known_pairs(curve, findings.details["intervals"])
    return figures
