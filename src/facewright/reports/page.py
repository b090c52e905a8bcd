"""The HTML report: one file that loads nothing from anywhere."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Template

from facewright import __version__
from facewright.cleaning.calibration import calibration_note
from facewright.privacy.tables import audit_tables
from facewright.reports.benchmarks import PROTOCOLS, removed_text
from facewright.reports.meanings import MEANINGS
from facewright.reports.plots import stage_plots
from facewright.reports.summary import named_results, summary_lines
from facewright.reports.templating import page_environment
from facewright.workspace.findings import Findings
from facewright.workspace.settings import flatten

if TYPE_CHECKING:
    from facewright.reports.gallery import Gallery


def _reasons(findings: Mapping[str, Findings]) -> list[str]:
    """Give the reasons that any face had in any round, or in the end."""
    return [
        reason
        for reason in MEANINGS
        for names in [[f"{prefix}/{reason}" for prefix in ("faces", "kept_as", "dropped")]]
        if any(found.metrics.get(name) for found in findings.values() for name in names)
    ]


def _page(findings: Mapping[str, Findings], about: Mapping[str, Any]) -> Template:
    environment = page_environment()
    environment.filters |= {
        "array": np.array,
        "audit_tables": lambda found: audit_tables(found.metrics | found.details),
        "calibration_note": calibration_note,
        "percent": lambda share: "" if share is None else f"{share:.2%}",
        "removed_text": removed_text,
        "words": lambda name: name.replace("_", " "),
    }
    rounds = [stage.removeprefix("clean_") for stage in findings if stage.startswith("clean_")]
    context = {
        "findings": findings,
        "plots": {stage: stage_plots(found) for stage, found in findings.items()},
        "rounds": sorted(rounds, key=int),
        "named_sets": named_results(findings),
        "protocols": PROTOCOLS,
        "meanings": MEANINGS,
        "reasons": _reasons(findings),
        "pack": about["pack"],
        "licences": about["licences"],
        "settings": flatten(about["settings"]),
        "version": __version__,
    }
    environment.globals |= context
    return environment.get_template("report.html")


def render_reports(
    findings: Mapping[str, Findings], about: Mapping[str, Any], galleries: "list[Gallery | None]"
) -> list[str]:
    """Report on the stages that have findings, once for each gallery.

    Without a gallery, a page has no face or name. `about` has `pack`, `licences` and `settings`.
    """
    page, summary = _page(findings, about), summary_lines(findings)
    return [page.render(summary=summary, gallery=of, one_shot=False) for of in galleries]


def render_cleaning(
    findings: Mapping[str, Findings],
    about: Mapping[str, Any],
    summary: list[tuple[str, str]],
    gallery: "Gallery | None",
) -> str:
    """Report on one round outside a workspace. `pack` is None where embeddings were given."""
    return _page(findings, about).render(summary=summary, gallery=gallery, one_shot=True)
