"""Charts of evaluation results, for one model or several on the same data."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.projections.polar import PolarAxes
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, ScalarFormatter

from facewright.evaluation.config import TRACKS_MS
from facewright.evaluation.result import Curve, Result
from facewright.reports.drawing import COLOURS, literal, new_axes, png
from facewright.reports.fruits import headline_rate, subset_errors, subset_title

_MARKERS = "osD^vPX"
_DASHES = ("-", "--", "-.", ":")
_LATENCY = "latency/median_ms"
_CURVES = {
    "roc": ("ROC curve", "True accept rate", "False accept rate"),
    "det": ("DET curve", "False non-match rate", "False match rate"),
    "cmc": ("CMC curve", "Probes whose mate is within a rank", "Rank"),
    "tpir": ("Open-set search", "True positive identification rate", "False positive rate"),
}


def det_chart(curves: Mapping[str, Curve], title: str, across: str = "False match rate") -> Figure:
    """Draw a share, such as FNMR, against a logarithmic axis."""
    figure, axes = new_axes(title)
    for at, (name, curve) in enumerate(curves.items()):
        dashes = _DASHES[at % len(_DASHES)]  # or one of two equal curves would hide the other
        axes.step(curve.x, curve.y, where="post", ls=dashes, label=literal(name))
    axes.set_xscale("log")
    axes.tick_params(axis="x", which="minor", labelsize=6)
    axes.set_xlabel(across, fontsize=9)
    top = min(max(axes.get_ylim()[1], 0.01), 1.02)
    axes.set_ylim(-0.02 * top, top)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, frameon=False)
    return figure


def radar_chart(results: Mapping[str, Result], rate: str) -> Figure | None:
    """Draw each model's FNMR on the subsets that all have at this FMR, if three or more."""
    errors = {name: subset_errors(result, rate) for name, result in results.items()}
    spokes = [x for x in next(iter(errors.values())) if all(x in of for of in errors.values())]
    if len(spokes) < 3:
        return None
    figure = Figure(figsize=(5.2, 4.6), dpi=150)
    figure.suptitle(f"FNMR at FMR {rate} by subset; smaller is better", x=0.03, ha="left", size=10)
    axes = figure.add_axes(PolarAxes(figure, (0.2, 0.19, 0.6, 0.66), theta_direction=-1))
    assert isinstance(axes, PolarAxes)
    axes.set_theta_zero_location("N")
    angles = np.linspace(0, 2 * np.pi, len(spokes) + 1)
    for at, (name, of) in enumerate(errors.items()):
        values = [of[spoke].value for spoke in [*spokes, spokes[0]]]
        colour, marker = COLOURS[at % len(COLOURS)], _MARKERS[at % len(_MARKERS)]
        axes.plot(angles, values, color=colour, lw=1.3, marker=marker, ms=3, label=literal(name))
        axes.fill(angles, values, color=colour, alpha=0.08)
    axes.set_xticks(angles[:-1], list(map(subset_title, spokes)), size=8)
    axes.tick_params(axis="x", pad=-2)
    for label, side in zip(axes.get_xticklabels(), np.sin(angles).round(1), strict=False):
        label.set_horizontalalignment("left" if side > 0 else "right" if side < 0 else "center")
    axes.set_ylim(0, min(max(axes.get_ylim()[1], 0.01), 1))
    axes.yaxis.set(major_locator=MaxNLocator(4, prune="lower"), major_formatter=PercentFormatter(1))
    axes.set_rlabel_position(180 / len(spokes))
    axes.tick_params(axis="y", labelsize=7, labelcolor="#555")
    axes.grid(alpha=0.4)
    axes.spines["polar"].set_color("#bbb")
    figure.legend(fontsize=8, frameon=False, loc="lower center", ncols=3)
    return figure


def latency_chart(results: Mapping[str, Result], rate: str) -> Figure | None:
    """Draw the FNMR and its interval against the time per image, for the models that have one."""
    timed = {name: result for name, result in results.items() if _LATENCY in result.figures}
    if not timed:
        return None
    figure, axes = new_axes(f"FNMR at FMR {rate} against latency")
    for name, result in timed.items():
        at = list(results).index(name)  # for the colour that it has in the other charts
        error, ms = result.under("fnmr_at_fmr")[rate], result.figures[_LATENCY]
        reach = [[error.value - error.low], [error.high - error.value]]
        colour, marker = COLOURS[at % len(COLOURS)], _MARKERS[at % len(_MARKERS)]
        axes.errorbar(
            ms, error.value, reach, fmt=marker, c=colour, ms=5, lw=1, capsize=3, label=literal(name)
        )
    times = [result.figures[_LATENCY] for result in timed.values()]
    axes.set_xscale("log")
    axes.set_xlim(min(*times, 20) / 2.5, max(*times, TRACKS_MS[-1]) * 1.5)
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    for track in TRACKS_MS:
        axes.axvline(track, color="#888", lw=0.8, ls="--")
        where = axes.get_xaxis_transform()
        axes.text(
            track * 0.96,
            0.02,
            f"FRUITS-{track}",
            transform=where,
            size=7,
            color="#555",
            rotation=90,
            ha="right",
        )
    cpus = sorted({result.about["cpu"] for result in timed.values()})
    cpu = literal(cpus[0]) if len(cpus) == 1 else "different CPUs, which do not compare"
    axes.set_xlabel(f"Median ms per image on one core of {cpu}", fontsize=8, wrap=True)
    axes.set_ylim(0, min(axes.get_ylim()[1] * 1.15, 1.02))
    # Inside the axes, the legend's markers would pass for models.
    rows = -(-len(timed) // 3)
    figure.set_figheight(3.2 + 0.25 * rows)
    figure.subplots_adjust(bottom=(0.5 + 0.25 * rows) / figure.get_figheight())
    figure.legend(fontsize=8, frameon=False, loc="lower center", ncols=3)
    return figure


def fruits_charts(results: Mapping[str, Result]) -> dict[str, bytes]:
    """Draw whatever these models' FRUITS results support, as PNG files by title."""
    if not (rate := headline_rate(*results.values())):
        return {}
    curves = {name: result.curves["det"] for name, result in results.items()}
    figures = {
        "DET curve": det_chart(curves, "False non-match rate over all pairs"),
        "Accuracy against latency": latency_chart(results, rate),
        "Subsets": radar_chart(results, rate),
    }
    return {title: png(figure) for title, figure in figures.items() if figure}


def result_charts(results: Mapping[str, Result]) -> dict[str, bytes]:
    """Draw the results of several models under any one protocol, as PNG files by title."""
    if all(result.protocol == "fruits" for result in results.values()):
        return fruits_charts(results)
    charts = {}
    for kind, (name, title, across) in _CURVES.items():
        curves = {model: x.curves[kind] for model, x in results.items() if kind in x.curves}
        if any(curve.x for curve in curves.values()):
            charts[name] = png(det_chart(curves, title, across))
    return charts
