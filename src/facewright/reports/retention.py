"""Retention by group as a stage's findings."""

from dataclasses import asdict

from facewright.attributes.retention import GroupRetention
from facewright.attributes.vocabulary import ATTRIBUTES
from facewright.workspace.findings import Findings


def retention_findings(groups: list[GroupRetention]) -> Findings:
    """Only Facewright's own attributes get metrics, whose names are then the same in every run."""
    metrics = {
        f"retention/{group.attribute}/{group.value.replace('+', ' and over')}": group.kept
        for group in groups
        if group.attribute in ATTRIBUTES
    }
    metrics["retention/warnings"] = sum(group.verdict == "harder" for group in groups)
    return Findings(metrics, {"retention": list(map(asdict, groups))})
