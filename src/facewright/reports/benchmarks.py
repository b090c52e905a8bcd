"""The results of a named test set in words, whatever its protocol."""

from collections.abc import Mapping

from facewright.evaluation.result import REMAINING, UNKNOWN, Result
from facewright.reports.fruits import figure_text, fruits_tables

PROTOCOLS = {"pairs": "pair list", "ijb": "IJB", "fruits": "FRUITS, over all pairs"}
_TITLES = {
    "accuracy": "Accuracy",
    "tar_at_far": "TAR at FAR",
    "fnmr_at_fmr": "FNMR at FMR",
    "rank": "Rank",
    "tpir_at_fpir": "TPIR at FPIR",
}
_OF_GROUPS = {"fairness/ser": "SER of the groups", "fairness/std": "Deviation of the groups"}
_HEADLINE_RATES = {"tar_at_far": 1e-4, "fnmr_at_fmr": 1e-5}


def figure_titles(result: Result) -> dict[str, str]:
    """Title the main estimates of a pair list or of IJB, by name."""
    titles = {}
    for name in result.estimates:
        first, *rest = name.split("/")
        if first in _TITLES:
            titles[name] = " ".join([_TITLES[first], *rest])
        elif first == "subsets" and rest[1:] == ["accuracy"]:
            titles[name] = f"Accuracy, {rest[0]}"
        elif name in _OF_GROUPS:
            titles[name] = _OF_GROUPS[name]
    return titles


def remaining_text(result: Result) -> str:
    """Say how many of the model's training people match somebody in the test set."""
    if REMAINING not in result.figures:
        return UNKNOWN
    return f"{result.figures[REMAINING]:,} of {result.figures['overlap/training_people']:,}"


def removed_text(result: Result) -> str:
    """Say what cleaning took out of the dataset for this test set."""
    people, faces = (result.figures[f"overlap/removed_{x}"] for x in ("people", "faces"))
    return f"{faces:,} faces (whole identities: {people:,})" if faces else "nothing"


def result_tables(results: Mapping[str, Result]) -> dict[str, list[list[str]]]:
    """Give rows of text under a header, by title, with a column for each model on the same data."""
    first = next(iter(results.values()))
    if first.protocol == "fruits":
        tables = fruits_tables(results)
    else:
        rows = [
            [title, *(figure_text(result, name) for result in results.values())]
            for name, title in figure_titles(first).items()
        ]
        tables = {"Results": [["Figure", *results], *rows]}
    remaining = ["Training people who match a test person", *map(remaining_text, results.values())]
    next(iter(tables.values())).append(remaining)
    return tables


def headline(result: Result) -> str | None:
    """Name the figure that is usually quoted for a protocol, or the nearest that was measured."""
    if "accuracy" in result.under(""):
        return "accuracy"
    for prefix, usual in _HEADLINE_RATES.items():
        if rates := [rate for rate in result.under(prefix) if float(rate) >= usual]:
            return f"{prefix}/{min(rates, key=float)}"
    return None


def set_lines(name: str, trained: Result, pack: Result) -> list[tuple[str, str]]:
    """Sum up a set in two lines."""
    text = "too few pairs"
    if figure := headline(trained):
        title = figure_titles(trained)[figure]
        text = f"{title}: {figure_text(trained, figure)}; the pack: {figure_text(pack, figure)}"
    removed, left = removed_text(trained), remaining_text(trained)
    overlap = f"overlap: removed {removed}; training people who still match: {left}"
    return [(f"Test set {name}", text), ("", overlap)]
