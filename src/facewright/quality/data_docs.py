"""Great Expectations' Data Docs for one validation, as one page that loads nothing."""

import copy
import html
import json
from pathlib import Path
from typing import Any

from great_expectations.render.renderer.page_renderer import ValidationResultsPageRenderer
from great_expectations.render.view.view import DefaultJinjaPageView

from facewright.quality.gate import Check, Outcome

_TEMPLATES = Path(__file__).with_name("data_docs_templates")


def _describe(check: Check) -> str:
    text = f"{check.statistic} must be {check.expected}."
    if check.result != "passed":
        text += f" {'Blocking' if check.result == 'failed' else 'Warning'}. {check.detail}"
    # To the renderer, a description is a template of HTML.
    return html.escape(text).replace("$", "$$")


def render_data_docs(outcome: Outcome) -> str:
    """Render with Great Expectations' renderer and blocks, in a page with its own styles."""
    validation: Any = copy.deepcopy(outcome.validation)
    validation.success = not outcome.having("failed")
    validation.meta["batch_kwargs"] = {"data_asset_name": "statistics"}
    checks = {check.statistic: check for check in outcome.checks}
    for result in validation.results:
        if config := result.expectation_config:
            check = checks[config.kwargs["column"]]
            config.description = _describe(check)
            # It cannot write NumPy's numbers.
            result.result["observed_value"] = check.found
            # The renderer makes a section of each column, and each statistic is one.
            config.kwargs["column"] = check.statistic.rpartition(".")[0] or "All the data"
    document = ValidationResultsPageRenderer().render(validation)
    view: Any = DefaultJinjaPageView(custom_views_directory=str(_TEMPLATES))
    page: str = view.render(document, "offline.j2", not_checked=outcome.having("not checked"))
    return "\n".join(line.strip() for line in page.splitlines() if line.strip())


def artifacts(outcome: Outcome) -> dict[str, bytes]:
    """Give the files that record a validation in MLflow, by name."""
    checks = [check.to_json() for check in outcome.checks]
    return {
        "expectations.json": json.dumps(checks, indent=1).encode(),
        "data_docs/validation.json": str(outcome.validation).encode(),
        "data_docs/index.html": render_data_docs(outcome).encode(),
    }
