"""A FRUITS result in words, for the terminal and the report."""

from collections.abc import Mapping

from facewright.evaluation.result import ABSENT, TOO_FEW, Estimate, Result
from facewright.evaluation.subsets import GROUPED

_PAPERS_RATE = 1e-5
_OWN = "fnmr_at_fmr"
_THRESHOLDS = (("own", "each group's own"), ("global", "the global"))


def subset_names(result: Result) -> list[str]:
    names = (name.split("/") for name in result.estimates)
    return list(dict.fromkeys(parts[1] for parts in names if parts[0] == "subsets"))


def subset_title(name: str) -> str:
    first, _, rest = name.partition("_")
    return (f"{first}: {rest}" if first in GROUPED and rest else name).replace("_", " ")


def subset_errors(result: Result, rate: str) -> dict[str, Estimate]:
    """Give the FNMR of each subset that supports this FMR."""
    found = {x: result.estimates.get(f"subsets/{x}/{_OWN}/{rate}") for x in subset_names(result)}
    return {name: error for name, error in found.items() if isinstance(error, Estimate)}


def headline_rate(*results: Result) -> str | None:
    """Choose the lowest FMR, down to the paper's, that most subsets of every result support."""
    for rate in reversed(results[0].under(_OWN)):
        if float(rate) >= _PAPERS_RATE and all(
            2 * len(subset_errors(x, rate)) > len(subset_errors(x, "1e-1")) for x in results
        ):
            return rate
    return None


def figure_text(result: Result, name: str) -> str:
    """Write a figure with its interval, or say why there is none."""
    found = result.estimates.get(name)
    if found is None:
        branches = (why for at, why in result.estimates.items() if name.startswith(f"{at}/"))
        return ABSENT if ABSENT in branches else TOO_FEW
    if not isinstance(found, Estimate):
        return found
    form = "{:.2f}" if "/ser" in name else "{:.1e}" if "/fmr_" in name else "{:.2%}"
    text = f"{form} ({form} to {form})".format(found.value, found.low, found.high)
    return text.replace("0.0e+00", "0").replace("e-0", "e-")


def groups_of(result: Result, attribute: str) -> list[str]:
    return [name for name in subset_names(result) if name.startswith(f"{attribute}_")]


def fruits_lines(result: Result) -> list[tuple[str, str]]:
    """Give a title and a sentence for each of the main figures."""
    figures, rate = result.figures, headline_rate(result)
    basis = (
        "{faces:,} photos of {people:,} people: {genuine_pairs:,} genuine and "
        "{impostor_pairs:,} impostor pairs"
    )
    lines = [("Tested", basis.format(**figures))]
    lines.append(("No face", f"{figures['failed_faces']:,} photos, counted as errors"))
    for title, prefix in (("Not tested", "skipped/"), ("Sheets", "sheets/")):
        counts = {x.removeprefix(prefix): n for x, n in figures.items() if x.startswith(prefix)}
        if said := [f"{n:,} {why.replace('_', ' ')}" for why, n in counts.items() if n]:
            lines.append((title, ", ".join(said)))
    names = [name for name in result.estimates if name.startswith(f"{_OWN}/")]
    lines += [(f"FNMR at FMR {x.partition('/')[2]}", figure_text(result, x)) for x in names]
    absent = [x for x in subset_names(result) if result.estimates.get(f"subsets/{x}") == ABSENT]
    if rate:
        lines += [
            (
                subset_title(x),
                f"FNMR at {rate}: {figure_text(result, f'subsets/{x}/{_OWN}/{rate}')}",
            )
            for x in subset_names(result)[1:]
            if x not in absent
        ]
        lines += [line for attribute in GROUPED for line in _fairness(result, attribute, rate)]
    return lines + [("Absent", ", ".join(map(subset_title, absent)))] * bool(absent)


def _fairness(result: Result, attribute: str, rate: str) -> list[tuple[str, str]]:
    def text(name: str) -> str:
        return figure_text(result, f"{name}/{rate}")

    if not (groups := groups_of(result, attribute)):
        return []
    at = f"fairness/{attribute}"
    texts = [
        f"at {whose} threshold for {rate}: SER {text(f'{at}/ser_at_{which}')}, "
        f"standard deviation {text(f'{at}/std_at_{which}')}"
        for which, whose in _THRESHOLDS
    ]
    texts += [
        f"{subset_title(x)} there: FMR {text(f'subsets/{x}/fmr_at_global')}, "
        f"FNMR {text(f'subsets/{x}/fnmr_at_global')}"
        for x in groups
    ]
    if small := result.figures[f"{at}/groups_too_small"]:
        texts.append(f"too small for SER and deviation: {small} of the {len(groups)} groups")
    return [("" if index else f"Fairness by {attribute}", x) for index, x in enumerate(texts)]


def fruits_tables(results: Mapping[str, Result]) -> dict[str, list[list[str]]]:
    """Give rows of text under a header, by title, with a column for each model on the same data."""
    first = next(iter(results.values()))

    def row(name: str, *heads: str) -> list[str]:
        return [*heads, *(figure_text(result, name) for result in results.values())]

    def count(subset: str, what: str) -> str:
        found = first.figures.get(f"subsets/{subset}/{what}")
        return "" if found is None else f"{found:,}"

    rates = [x.partition("/")[2] for x in first.estimates if x.startswith(f"{_OWN}/")]
    tables = {"All pairs": [["FNMR at FMR", *results], *(row(f"{_OWN}/{x}", x) for x in rates)]}
    if not (rate := headline_rate(*results.values())):
        return tables
    counted = ("people_with_pairs", "genuine_pairs", "impostor_pairs")
    tables[f"Subsets: FNMR at their own threshold for FMR {rate}"] = [
        ["Subset", "People", "Genuine pairs", "Impostor pairs", *results],
        *(
            row(f"subsets/{x}/{_OWN}/{rate}", subset_title(x), *(count(x, of) for of in counted))
            for x in subset_names(first)
        ),
    ]
    for attribute in GROUPED:
        if groups := groups_of(first, attribute):
            rows = [
                row(
                    f"subsets/{x}/{error.lower()}_at_global/{rate}",
                    f"{subset_title(x)}, {error} at the global threshold",
                )
                for x in groups
                for error in ("FMR", "FNMR")
            ]
            rows += [
                row(
                    f"fairness/{attribute}/{key}_at_{which}/{rate}",
                    f"{measure} of FNMR at {whose} threshold",
                )
                for which, whose in _THRESHOLDS
                for key, measure in (("ser", "SER"), ("std", "Standard deviation"))
            ]
            if small := first.figures[f"fairness/{attribute}/groups_too_small"]:
                rows.append(
                    ["Groups too small for SER and deviation", *[str(small)] * len(results)]
                )
            tables[f"Fairness by {attribute} at FMR {rate}"] = [["Figure", *results], *rows]
    return tables
