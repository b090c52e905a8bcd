"""A run's headline results, in words for people and as JSON for programs."""

from collections.abc import Mapping
from typing import Any

from facewright.reports.findings import Findings

PRIVATE_REPORT = "report.html"
SHAREABLE_REPORT = "report-without-faces.html"


def _counts(counts: Mapping[str, float]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return ", ".join(f"{count:,.0f} {reason.replace('_', ' ')}" for reason, count in ranked)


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
    for gate in ("validate_raw", "validate_clean"):
        checks = findings[gate].details["checks"] if gate in findings else []
        lines += [
            (
                check["result"].capitalize(),
                f"{gate.removeprefix('validate_')} data: {check['text']}",
            )
            for check in checks
            if check["result"] in ("warning", "failed")
        ]
    if evaluation := findings.get("evaluate"):
        lines += _evaluation_lines(evaluation)
    if latency := findings.get("latency"):
        track = latency.metrics.get("track")
        earned = f"FRUITS-{track}" if track else "too slow for any FRUITS track"
        lines.append(("Latency", f"{latency.metrics['median_ms']:.1f} ms on one core: {earned}"))
    if audit := findings.get("audit"):
        text = (
            "{reidentification:.2%} re-identified at FAR {false_accept_rate:.1g}; "
            "rank-1 {rank1:.2%}, where chance is {rank1_chance:.2%}"
        )
        lines.append(("Audit", f"{audit.details['verdict']}: {text.format(**audit.metrics)}"))
        lines += [("", reason) for reason in audit.details["reasons"]]
    if release := findings.get("release"):
        faces = f"{release.metrics['faces']:,} de-identified faces"
        lines.append(("Release", faces if release.metrics["released"] else "withheld"))
    return lines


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
        result["dropped"] = dataset.under("dropped")
    for gate in ("validate_raw", "validate_clean"):
        if gate in findings:
            counts = findings[gate].under("checks")
            result.setdefault("checks", {})[gate.removeprefix("validate_")] = counts
    if evaluation := findings.get("evaluate"):
        result |= {name: evaluation.under(name) for name in ("fnmr_at_fmr", "pack_fnmr_at_fmr")}
    if latency := findings.get("latency"):
        result |= {
            "latency_ms": latency.metrics["median_ms"],
            "track": latency.metrics.get("track"),
        }
    if audit := findings.get("audit"):
        result["audit"] = {name: audit.details[name] for name in ("verdict", "reasons")}
        result["audit"] |= {name: audit.metrics[name] for name in ("reidentification", "rank1")}
    if release := findings.get("release"):
        result["released"] = bool(release.metrics["released"])
    return result
