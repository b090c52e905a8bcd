"""The terms of the data and of every pretrained model behind a version."""

import re
from collections.abc import Iterator
from typing import Any

from facewright.lineage.steps import Version
from facewright.reports.lineage import Licence, Use

_NON_COMMERCIAL = re.compile(
    r"non[\W_]*commercial|\bnc\b|\bnot?\b[^.;]*\bcommercial"
    r"|\bcommercial\b[^.;]*\b(prohibited|forbidden|not (allowed|permitted))"
    r"|\b(research|academic|educational|personal|evaluation)\b[^.;]*\bonly\b"
    r"|\bonly\b[^.;]*\b(research|academic|educational)\b|\b(research|academic) (use|purposes)",
    re.IGNORECASE,
)
_UNKNOWN = "licence not known to Facewright"


def use_of(terms: str) -> Use:
    """Flag terms by their wording. This is no legal opinion."""
    if _NON_COMMERCIAL.search(terms):
        return "non-commercial"
    return "unknown" if not terms.strip() or terms.endswith(_UNKNOWN) else "as stated"


def _of_model(statement: str) -> Licence:
    name, _, terms = statement.partition(": ")
    return Licence("pretrained model", name, terms or name, use_of(terms or name))


def licences_behind(version: Version, params: dict[str, Any]) -> Iterator[Licence]:
    about = params.get("pins", {}).get("report", {})
    for source in about.get("sources", []):
        terms = source["licence"]
        yield Licence("source", source["name"], terms, use_of(terms), source["consent"])
    yield from map(_of_model, about.get("licences", []))
    for step in version.steps.values():
        yield from map(_of_model, step.found.licences)
        for name in step.params.get("pins.attribute_models", {}):
            yield _of_model(f"attributes.models.{name}: {_UNKNOWN}")
        if step.kind == "test_set":
            yield Licence("test set", step.name.partition("@")[2], "", "unknown")
