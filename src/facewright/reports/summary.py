"""A run's headline results, in words for people and as JSON for programs."""

from collections.abc import Mapping
from typing import Any

from facewright.cleaning.calibration import calibration_note
from facewright.evaluation.result import Result
from facewright.reports.benchmarks import set_lines
from facewright.workspace.findings import Findings

PRIVATE_REPORT = "report.html"
SHAREABLE_REPORT = "report-without-faces.html"
REVIEW = "review"
"""The gallery's folder, beside the private report."""


def _counts(counts: Mapping[str, float]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,.0f} {reason.replace('_', ' ')}" for reason, count in ranked)


def named_results(findings: Mapping[str, Findings]) -> dict[str, tuple[Result, Result]]:
    """Give the trained model's result and the pack's on each named test set."""
    return {
        stage.removeprefix("score_"): (Result.from_record(trained), Result.from_record(pack))
        for stage, found in findings.items()
        if stage.startswith("score_")
        for trained, pack in [found.details["results"].values()]
    }


def summary_lines(findings: Mapping[str, Findings], unit: str = "files") -> list[tuple[str, str]]:
    """Give a title and a sentence for each result that the finished stages have."""
    lines = []
    if ingest := findings.get("ingest"):
        text = "{inputs:,} {unit} gave {faces:,} faces under {people:,} labels"
        lines.append(("In", text.format(unit=unit, **ingest.metrics)))
    if dataset := findings.get("deduplicate"):
        kept = "{kept:,} faces of {people:,} people".format(**dataset.metrics)
        special = {
            name: count for name, count in dataset.under("kept_as").items() if name != "kept"
        }
        lines.append(("Kept", f"{kept} ({_counts(special)})" if special else kept))
    if counted := dataset or ingest:
        dropped = counted.under("dropped")
        text = f"{sum(dropped.values()):,.0f}: {_counts(dropped)}" if dropped else "nothing"
        lines.append(("Dropped", text))
    lines += _cleaning_lines(findings)
    for gate in ("validate_raw", "validate_clean"):
        checks = findings[gate].details["checks"] if gate in findings else []
        lines += [
            (
                check["result"].capitalize(),
                f"{gate.removeprefix('validate_')} data: {check['text']}",
            )
            for check in checks
            if check["result"] in ("warning", "failed", "waived")
        ]
    if evaluation := findings.get("evaluate"):
        lines += _evaluation_lines(evaluation)
    for name, results in named_results(findings).items():
        lines += set_lines(name, *results)
    if latency := findings.get("latency"):
        track = latency.metrics.get("track")
        earned = f"FRUITS-{track}" if track else "too slow for any FRUITS track"
        lines.append(("Latency", f"{latency.metrics['median_ms']:.1f} ms on one core: {earned}"))
    if audit := findings.get("audit"):
        text = "; at worst, a judge re-identified {reidentification:.2%}, with rank-1 {rank1:.2%}"
        worst = text.format(**audit.metrics) if "rank1" in audit.metrics else ""
        lines.append(("Audit", audit.details["verdict"] + worst))
        lines += [("", reason) for reason in audit.details["reasons"]]
    if release := findings.get("release"):
        faces = f"{release.metrics['faces']:,} de-identified faces"
        faces += ", under a recorded opt-in" if release.metrics["opted_in"] else ""
        lines.append(("Release", faces if release.metrics["released"] else "withheld"))
    return lines


def _cleaning_lines(findings: Mapping[str, Findings]) -> list[tuple[str, str]]:
    rounds = [found for stage, found in findings.items() if stage.startswith("clean_")]
    notes = dict.fromkeys(calibration_note(found.under("calibration")) for found in rounds)
    lines = [("Thresholds", note) for note in notes if note]
    if dataset := findings.get("deduplicate"):
        if replaced := dataset.metrics.get("replaced_faces"):
            text = "group photos gave the face that matches the label, not the largest"
            lines.append(("Replaced", f"{replaced:,} {text}"))
        lines += _choice_lines(dataset)
    for group in _harder_groups(findings):
        text = (
            "cleaning kept {kept:.1%} of the faces with {attribute} {value} ({people:,} people), "
            "and {others:.1%} of the others"
        )
        lines.append(("Warning", text.format(**group)))
    return lines


def _choice_lines(dataset: Findings) -> list[tuple[str, str]]:
    counts = {name: count for name, count in dataset.under("choices").items() if count}
    unused, overruled = counts.pop("unused", 0), counts.pop("overruled", 0)
    lines = [("Choices", _counts(counts))] if counts else []
    if unused:
        places = dataset.details["choices"]["unused_lines"]
        where = ", ".join([*map(str, places), *["..."] * (unused > len(places))])
        text = "their photo or label is not there, or the photo has another label now"
        lines.append(("Warning", f"choices not applied: {unused:,} (line {where}); {text}"))
    if overruled:
        text = "they are corrupt, or match a person who is tested on (see never_merge)"
        lines.append(("Warning", f"faces dropped against a choice: {overruled:,}; {text}"))
    return lines


def _harder_groups(findings: Mapping[str, Findings]) -> list[dict[str, Any]]:
    """Give the attribute groups on which cleaning fell harder."""
    groups = findings["describe"].details["retention"] if "describe" in findings else []
    return [group for group in groups if group["verdict"] == "harder"]


def _evaluation_lines(evaluation: Findings) -> list[tuple[str, str]]:
    pack = evaluation.under("pack_fnmr_at_fmr")
    rates = [
        f"FNMR {fnmr:.2%} at FMR {rate} (the pack: {pack[rate]:.2%})"
        for rate, fnmr in evaluation.under("fnmr_at_fmr").items()
    ]
    basis = "on {people:,} held-out people; optimistic, as the pack cleaned their labels"
    texts = [*(rates[-3:] or ["too few pairs"]), basis.format(**evaluation.metrics)]
    return [("" if index else "Recogniser", text) for index, text in enumerate(texts)]


def summary_json(findings: Mapping[str, Findings]) -> dict[str, Any]:
    """Give the same results as numbers. A key is absent if its stage has not finished."""
    result: dict[str, Any] = {}
    if ingest := findings.get("ingest"):
        result |= ingest.metrics | {"dropped": ingest.under("dropped")}
        result = {key: value for key, value in result.items() if "/" not in key}
    if dataset := findings.get("deduplicate"):
        result |= {"kept": dataset.metrics["kept"], "people": dataset.metrics["people"]}
        result |= {name: dataset.under(name) for name in ("dropped", "choices")}
    if "describe" in findings:
        result["retention"] = findings["describe"].details["retention"]
    for gate in ("validate_raw", "validate_clean"):
        if gate in findings:
            counts = findings[gate].under("checks")
            result.setdefault("checks", {})[gate.removeprefix("validate_")] = counts
    if evaluation := findings.get("evaluate"):
        result |= {name: evaluation.under(name) for name in ("fnmr_at_fmr", "pack_fnmr_at_fmr")}
    for name, (trained, pack) in named_results(findings).items():
        result.setdefault("test_sets", {})[name] = trained.to_json() | {"pack": pack.to_json()}
    if latency := findings.get("latency"):
        result |= {
            "latency_ms": latency.metrics["median_ms"],
            "track": latency.metrics.get("track"),
        }
    if audit := findings.get("audit"):
        result["audit"] = {name: audit.details[name] for name in ("verdict", "reasons")}
        result["audit"] |= {name: audit.metrics.get(name) for name in ("reidentification", "rank1")}
    if release := findings.get("release"):
        result["released"] = bool(release.metrics["released"])
        result["opted_in"] = bool(release.metrics["opted_in"])
    return result
