"""The promotion gate's rules, on a candidate's results and its rival's."""

from collections.abc import Iterator

from facewright.evaluation.rates import rate_key
from facewright.evaluation.result import Estimate, Result
from facewright.evaluation.subsets import GROUPED
from facewright.reports.comparison import LATENCY, Entrant, change, headline
from facewright.reports.comparison_text import change_text, latency_text, title
from facewright.reports.fruits import subset_names
from facewright.workspace.gate_config import GateConfig
from facewright.workspace.signoffs import RuleCheck


def _check(rule: str, passed: bool, text: str) -> RuleCheck:
    return RuleCheck(rule=rule, result="passed" if passed else "failed", text=text)


def _track(candidate: Entrant, budget: int | None) -> RuleCheck:
    if budget is None:
        return RuleCheck(rule="track", result="not checked", text="gate.track is null")
    fits = bool(candidate.timed and candidate.timed.figures[LATENCY] <= budget)
    return _check("track", fits, f"{latency_text(candidate)}; the budget is {budget} ms")


def _figure(old: Result, new: Result, config: GateConfig) -> str | None:
    if config.fmr and new.protocol == "fruits":
        return f"fnmr_at_fmr/{rate_key(config.fmr)}"
    return headline(old, new)


def _accuracy(
    candidate: Entrant, rival: Entrant, config: GateConfig, must_win: bool
) -> Iterator[RuleCheck]:
    """No test set may show a loss, and one must show a gain if the candidate has to win."""
    won = False
    for test_set, new in candidate.results.items():
        old = rival.results.get(test_set)
        name = old and _figure(old, new, config)
        if not (old and name and (found := change(old, new, name, len(candidate.results)))):
            why = "too few pairs" if old and old.data == new.data else "no result on the same data"
            yield _check("accuracy", False, f"{test_set}, against {rival.name}: {why}")
            continue
        won |= found.verdict == "better"
        text = f"{test_set}, {title(name)} against {rival.name}: {change_text(name, found)}, "
        if found.verdict != "no clear difference":
            yield _check("accuracy", found.verdict == "better", text + found.verdict)
        elif -found.gain > config.tolerance:
            yield _check("accuracy", False, f"{text}a loss beyond gate.tolerance")
        elif max(-found.sign * end for end in (found.low, found.high)) > config.tolerance:
            text += "no clear loss, but too few test people to rule one out"
            yield RuleCheck(rule="accuracy", result="warning", text=text)
        else:
            yield _check("accuracy", True, text + found.verdict)
    if must_win and not won:
        yield _check(
            "accuracy", False, "it is clearly better on no test set, and a tie keeps the champion"
        )


def _group_figures(result: Result, headline: str) -> list[str]:
    """Name each group's errors as it would meet them: at the one threshold for all."""
    if result.protocol != "fruits":
        names = [f"subsets/{x}/{headline}" for x in subset_names(result)]
    else:
        groups = [x for x in subset_names(result) if x.partition("_")[0] in GROUPED]
        rate, errors = headline.partition("/")[2], ("fnmr", "fmr")
        names = [f"subsets/{x}/{error}_at_global/{rate}" for x in groups for error in errors]
    return [
        x for x in names if isinstance(at := result.estimates.get(x), Estimate) and at.people > 1
    ]


def _has_groups(result: Result) -> bool:
    sized = (result.figures.get(f"fairness/{attribute}/groups", 0) for attribute in GROUPED)
    return result.protocol != "fruits" or max(sized) > 1


def _only_evens_out(old: Result, new: Result, name: str) -> bool:
    """Tell an FMR that stays below the rival's worst group's. One threshold fixes their total."""
    _, group, figure = name.split("/", 2)
    own, start = new.estimates[name], f"subsets/{group.partition('_')[0]}_"
    if not figure.startswith("fmr_") or not isinstance(own, Estimate):
        return False
    rivals = (x for at, x in old.estimates.items() if at.startswith(start) and at.endswith(figure))
    return any(isinstance(x, Estimate) and own.value <= x.value for x in rivals)


def _fairness(candidate: Entrant, rival: Entrant, config: GateConfig) -> Iterator[RuleCheck]:
    judged = [
        (test_set, old, new, name)
        for test_set, new in candidate.results.items()
        if (old := rival.results.get(test_set)) and old.data == new.data
        if (figure := _figure(old, new, config))
        for name in _group_figures(new, figure)
    ]
    losses = [
        f"{test_set}, {title(name)} against {rival.name}: {change_text(name, found)}, worse"
        for test_set, old, new, name in judged
        if (found := change(old, new, name, len(judged))) and found.verdict == "worse"
        if not _only_evens_out(old, new, name)
    ]
    yield from (_check("fairness", False, loss) for loss in losses)
    # Groups too small for the fairness summaries can show a loss, but cannot clear a model.
    if not any(_has_groups(new) for _, _, new, _ in judged):
        yield RuleCheck(
            rule="fairness",
            result="failed" if config.fairness == "required" else "not checked",
            text="needs two groups, by race or gender, of evaluate.min_group_people test people",
        )
    elif not losses:
        groups = {name.split("/")[1] for *_, name in judged}
        text = f"no group of {len(groups)} is clearly worse off than with {rival.name}"
        yield _check("fairness", True, text)


def _ser(candidate: Entrant, config: GateConfig, limit: float) -> Iterator[RuleCheck]:
    """Hold every attribute that has groups to the limit."""
    found = {
        f"{test_set}, SER by {attribute}": result.estimates.get(name)
        for test_set, result in candidate.results.items()
        for attribute in GROUPED
        if f"fairness/{attribute}/groups" in result.figures
        for rate in [(_figure(result, result, config) or "").partition("/")[2]]
        for name in [f"fairness/{attribute}/ser_at_global/{rate}"]
    }
    for what, ser in (found or {"SER": None}).items():
        if isinstance(ser, Estimate):
            text = f"{what} is {ser.value:.2f}; gate.max_ser is {limit:g}"
            yield _check("fairness", ser.value <= limit, text)
        else:
            yield _check("fairness", False, f"{what} cannot be measured, and gate.max_ser is set")


def apply_rules(
    candidate: Entrant, rival: Entrant, config: GateConfig, rival_is_champion: bool
) -> list[RuleCheck]:
    """Judge a candidate against the champion, or against the pack where there is none yet."""
    must_win = rival_is_champion and config.accuracy == "better"
    checks = [_track(candidate, config.track), *_accuracy(candidate, rival, config, must_win)]
    if config.fairness == "skip":
        checks.append(
            RuleCheck(rule="fairness", result="not checked", text="gate.fairness is skip")
        )
    else:
        checks += _fairness(candidate, rival, config)
    if config.max_ser:
        checks += _ser(candidate, config, config.max_ser)
    flags = [f"{x.name} {caveat}" for x in (candidate, rival) for caveat in x.caveats]
    return checks + [RuleCheck(rule="overlap", result="warning", text=text) for text in flags]
