"""Writes a preflight's pins where the stages depend on them."""

import shutil
from typing import Any

import yaml

from facewright.attributes.table import write_pinned_labels
from facewright.cleaning.choices import NO_CHOICES_YET
from facewright.data.tables import write_table
from facewright.files import remove_partials, write_text
from facewright.workspace.inputs import (
    keep_private,
)
from facewright.workspace.layout import STARTER, Workspace
from facewright.workspace.named_sets import forget_unnamed
from facewright.workspace.pinned import load_yaml
from facewright.workspace.preflight import IN_ROUNDS, Pins

_PARAMS_HEADER = "# Rewritten before every run. Put settings in conf/config.yaml.\n"
_RESOLVED_HEADER = """\
# What `auto` meant for this data and hardware on the first run. The values stay put, so that
# another machine or a few more photos rerun nothing more. Delete a line to have it chosen again.
"""


def write_params(workspace: Workspace, params: dict[str, Any]) -> None:
    """Write `params.yaml`, and the pipeline of this version of Facewright."""
    write_text(
        workspace.params, _PARAMS_HEADER + yaml.safe_dump(_unshared(params), sort_keys=False)
    )
    pipeline = (STARTER / "pipeline.yaml").read_text()
    if not workspace.pipeline.exists() or workspace.pipeline.read_text() != pipeline:
        write_text(workspace.pipeline, pipeline)


def _unshared(value: Any) -> Any:
    # YAML would write an object that occurs twice as an alias.
    if isinstance(value, dict):
        return {key: _unshared(part) for key, part in value.items()}
    return list(value) if isinstance(value, list) else value


def write_pins(workspace: Workspace, pins: Pins) -> None:
    """Put the pins where the stages depend on them."""
    write_params(workspace, pins.params)
    write_table(workspace.listing, pins.listing, "listing", 1)
    write_pinned_labels(workspace.labels, pins.labels)
    if not workspace.choices.exists():
        write_text(workspace.choices, NO_CHOICES_YET)


def settle(workspace: Workspace, pins: Pins) -> None:
    """Make the pins last: record what `auto` meant, and clear away rounds that are gone."""
    if pins.resolved != load_yaml(workspace.resolved):
        write_text(workspace.resolved, _RESOLVED_HEADER + yaml.safe_dump(pins.resolved))
    keep_private(workspace, pins.personal)
    forget_unnamed(workspace, pins.settings)
    workspace.open_parent.unlink(missing_ok=True)
    remove_partials(workspace.root)
    remove_partials(workspace.listing.parent)
    # The files stay in DVC's cache, and come back if the round does.
    for folder in workspace.out.glob("rounds/[0-9]*"):
        if folder.name not in pins.params["pins"]["rounds"]:
            for stage in IN_ROUNDS:
                (workspace.metrics / f"{stage}_{folder.name}.json").unlink(missing_ok=True)
            shutil.rmtree(folder)
