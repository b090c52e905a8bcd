"""The comparison as one HTML file, with no face or name, that loads nothing from anywhere."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from facewright.evaluation.result import Estimate
from facewright.reports.charts import result_charts
from facewright.reports.comparison import Change, Entrant, Section, alike, sections
from facewright.reports.comparison_text import (
    answer_lines,
    change_text,
    decision_lines,
    difference_rows,
    fairness_figures,
    subset_figures,
    title,
)
from facewright.reports.drawing import COLOURS, literal, new_axes, png
from facewright.reports.fruits import figure_text, subset_title
from facewright.reports.templating import page_environment
from facewright.workspace.places import may_hold_path
from facewright.workspace.signoffs import Promotion


def _gain_chart(section: Section, names: list[str]) -> Figure | None:
    """Draw each model's gain over the reference, overall and on each subset."""
    changes: dict[str, Mapping[int, Change]] = {
        model: {at: x for at, name in enumerate(names) if (x := section.change(model, name))}
        for model in section.paired
    }
    if not any(changes.values()):
        return None
    figure, axes = new_axes("")
    figure.suptitle(literal(f"Gain over {section.reference}"), x=0.03, ha="left", size=10)
    rows = -(-len(changes) // 3)
    height = max(3.2, 1 + 0.25 * rows + len(names) * (0.1 + 0.1 * len(changes)))
    figure.set_figheight(height)
    figure.subplots_adjust(left=0.3, top=1 - 0.35 / height, bottom=(0.55 + 0.25 * rows) / height)
    for place, (model, found) in enumerate(changes.items()):
        colour = COLOURS[list(section.results).index(model) % len(COLOURS)]
        y = [at + 0.6 * ((place + 0.5) / len(changes) - 0.5) for at in found]
        lows, highs = (
            [getattr(x, end) * x.sign for x in found.values()] for end in ("low", "high")
        )
        axes.hlines(y, lows, highs, color=colour, lw=1.2)
        axes.plot([x.gain for x in found.values()], y, "o", ms=4, c=colour, label=literal(model))
    axes.axvline(0, color="#555", lw=0.8)
    labels = ["all", *(literal(subset_title(name.split("/")[1])[:24]) for name in names[1:])]
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.5, -0.5)
    points = FuncFormatter(lambda share, _: f"{100 * share:+.3g}" if abs(share) > 1e-12 else "0")
    axes.xaxis.set(major_locator=MaxNLocator(6), major_formatter=points)
    axes.set_xlabel(f"Points of {title(names[0])}; to the right is better", fontsize=8)
    figure.legend(fontsize=8, frameon=False, loc="lower center", ncols=3)
    return figure


def _plots(section: Section) -> dict[str, bytes]:
    plots = result_charts(section.results)
    if name := section.headline:
        names = [name, *subset_figures(section.results[section.reference], name)]
        if figure := _gain_chart(section, names):
            return {"Gain by subset": png(figure)} | plots
    return plots


def _tables(section: Section) -> dict[str, list[str]]:
    """Name the figures of each table: those that any of the models has."""
    results, name = section.results.values(), section.headline
    overall = [
        key
        for result in results
        for key, found in result.estimates.items()
        if isinstance(found, Estimate) and not key.startswith(("subsets/", "fairness/", "overlap/"))
    ]
    tables = {"Overall": overall}
    if name:
        tables["By subset and group"] = [x for of in results for x in subset_figures(of, name)]
        tables["Fairness"] = [x for of in results for x in fairness_figures(of, name)]
    return {heading: list(dict.fromkeys(names)) for heading, names in tables.items() if names}


def _without_paths(rows: list[list[str]]) -> list[list[str]]:
    """Say only that a path differs. It may name a person or a machine."""
    return [[key, "differs"] if may_hold_path(key) else [key, *cells] for key, *cells in rows]


def render_comparison(entrants: list[Entrant], decision: Promotion | None) -> str:
    """Write the page. `decision` is the latest on the last model."""
    environment = page_environment(Path(__file__).with_name("comparison_page_templates"))
    environment.globals |= {"title": title, "figure": figure_text, "change_text": change_text}
    known = {
        "Settings": alike({x.name: x.settings for x in entrants}),
        "Data": alike({x.name: x.data for x in entrants}),
    }
    return environment.get_template("comparison.html").render(
        entrants=entrants,
        answers=answer_lines(entrants),
        decision=decision_lines(decision) if decision else [],
        sections=[(section, _plots(section), _tables(section)) for section in sections(entrants)],
        differences=[
            (x, list(of), _without_paths(difference_rows(of))) for x, of in known.items() if of
        ],
    )
