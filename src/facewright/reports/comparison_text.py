"""A comparison in words, for the terminal, the page and the promotion gate."""

from facewright.evaluation.result import Estimate, Result
from facewright.reports.comparison import (
    LATENCY,
    Change,
    Entrant,
    Section,
    alike,
    differing,
    sections,
)
from facewright.reports.fruits import subset_names, subset_title
from facewright.workspace.signoffs import Promotion

Lines = list[tuple[str, str]]

_CODE = "pins.code."
_MOST_LISTED, _HASH_SHOWN = 12, 12
_TITLES = {
    "fnmr_at_fmr": "FNMR at FMR {}",
    "tar_at_far": "TAR at FAR {}",
    "tpir_at_fpir": "TPIR at FPIR {}",
    "rank": "Rank {}",
    "fnmr_at_global": "FNMR at the global threshold",
    "fmr_at_global": "FMR at the global threshold",
    "ser_at_own": "SER at own thresholds",
    "ser_at_global": "SER at the global threshold",
    "std_at_own": "deviation at own thresholds",
    "std_at_global": "deviation at the global threshold",
    "ser": "SER",
    "std": "standard deviation",
}


def title(name: str) -> str:
    """Write a figure's name in words."""
    parts = name.split("/")
    whose = [subset_title(parts[1])] if parts[0] == "subsets" else []
    parts = parts[2:] if whose else parts[parts[0] == "fairness" :]
    words = [_TITLES.get(x, x).format(parts[-1]) for x in parts if not x[0].isdigit()]
    return ", ".join(whose + words)


def change_text(name: str, found: Change) -> str:
    ends = found.value, found.low, found.high
    if "/ser" in name:
        return "{:+.2f} ({:+.2f} to {:+.2f})".format(*ends)
    if "/fmr_" in name:
        text = "{:+.1e} ({:+.1e} to {:+.1e})".format(*ends)
        return text.replace("+0.0e+00", "0").replace("e-0", "e-")
    return "{:+.2f} points ({:+.2f} to {:+.2f})".format(*(100 * end for end in ends))


def subset_figures(result: Result, headline: str) -> list[str]:
    """Name the headline figure of each subset that has it."""
    names = (f"subsets/{x}/{headline}" for x in subset_names(result) if x != "all")
    return [name for name in names if isinstance(result.estimates.get(name), Estimate)]


def fairness_figures(result: Result, headline: str) -> list[str]:
    """Name each group's errors at the global threshold, and the summaries over groups."""
    rate = headline.partition("/")[2]
    return [
        name
        for name, found in result.estimates.items()
        if isinstance(found, Estimate) and name.endswith(rate)
        if name.startswith("fairness/") or "_at_global/" in name
    ]


def _for_whom(section: Section, model: str, headline: str) -> str:
    changes = {
        subset_title(name.split("/")[1]): found.verdict
        for name in subset_figures(section.results[model], headline)
        if (found := section.change(model, name))
    }
    said = [
        f"{verdict} for {', '.join(names)}"
        for verdict in ("better", "worse", "no clear difference")
        if (names := [name for name, found in changes.items() if found == verdict])
    ]
    return "; ".join(said) or "no group or subset can be measured"


def _answers(section: Section, model: str) -> Lines:
    on, reference = f"{model} on {section.name}", section.reference
    if model in section.unpaired:
        return [("Not paired", f"{on}: its test data differs from that of {reference}")]
    if not (name := section.headline) or not (found := section.change(model, name)):
        return [("Not measured", f"{on}: too few pairs")]
    old, new = (section.results[x].estimates[name] for x in (reference, model))
    assert isinstance(old, Estimate)
    assert isinstance(new, Estimate)
    figures = f"{title(name)} is {new.value:.2%} against {old.value:.2%} for {reference}"
    return [
        (found.verdict.capitalize(), f"{on}: {figures}, {change_text(name, found)}"),
        ("For whom", _for_whom(section, model, name)),
    ]


def latency_text(entrant: Entrant) -> str:
    if not (timed := entrant.timed):
        return "not timed"
    track = timed.figures.get("latency/track")
    fits = f"fits FRUITS-{track:.0f}" if track else "fits no FRUITS track"
    return f"{timed.figures[LATENCY]:.1f} ms an image, {fits}"


def answer_lines(entrants: list[Entrant]) -> Lines:
    """Say whether each model is better than the reference, for whom, and how fast it is."""
    lines = []
    for section in sections(entrants):
        lines += [line for model in list(section.results)[1:] for line in _answers(section, model)]
        if lacking := [x.name for x in entrants if x.name not in section.results]:
            lines.append(("Not compared", f"{', '.join(lacking)}: no result on {section.name}"))
    lines += [
        ("" if at else "Time", f"{x.name}: {latency_text(x)}") for at, x in enumerate(entrants)
    ]
    if len({x.timed.about["cpu"] for x in entrants if x.timed}) > 1:
        lines.append(("", "timed on different CPUs, so the times do not compare"))
    return lines + [("Note", f"{x.name} {note}") for x in entrants for note in x.caveats]


def decision_lines(entry: Promotion) -> Lines:
    """Give a decision with who took it and when, and then each of its checks."""
    who = "the gate" if entry.checks else entry.by
    verb = "to " * (entry.action == "rolled back")
    said = f"{verb}{entry.model.address}, by {who} on {entry.at:%Y-%m-%d %H:%M} UTC: {entry.reason}"
    checks = [(x.result.capitalize(), f"{x.rule}: {x.text}") for x in entry.checks]
    return [(entry.action.capitalize(), said), *checks]


def _shown(value: str | None) -> str:
    digest = (value or "").removeprefix("sha256-").removesuffix(".dir")
    is_hash = len(digest) >= 32 and set(digest) <= set("0123456789abcdef")
    return digest[:_HASH_SHOWN] if is_hash else "not set" if value is None else value


def difference_rows(values: dict[str, dict[str, str]]) -> list[list[str]]:
    """Give a row for each key that differs, with one row for all the hashes of code."""
    table = differing(values)
    rows = [[x, *map(_shown, row.values())] for x, row in table.items() if not x.startswith(_CODE)]
    code = [key.removeprefix(_CODE) for key in table if key.startswith(_CODE)]
    return rows + [["code of stages", ", ".join(code)]] * bool(code)


def difference_lines(heading: str, values: dict[str, dict[str, str]]) -> Lines:
    if not alike(values):
        return []
    texts = [f"{key}: {' -> '.join(cells)}" for key, *cells in difference_rows(values)]
    if len(texts) > _MOST_LISTED:
        texts[_MOST_LISTED:] = [f"and {len(texts) - _MOST_LISTED} more, on the page"]
    return [("" if at else heading, text) for at, text in enumerate(texts or ["the same"])]
