"""Reads a workspace's settings, its listing, and the packs that it names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from facewright.data.tables import read_table
from facewright.errors import UserError
from facewright.models.packs import BUILT_IN, Pack, find_pack
from facewright.workspace import auto
from facewright.workspace.compose import compose_settings
from facewright.workspace.inputs import (
    find_file,
)
from facewright.workspace.layout import Workspace
from facewright.workspace.registered import SCHEME, local_pack
from facewright.workspace.settings import Settings, check_settings


def load_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML mapping that Facewright wrote; an absent file is an empty one."""
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {}) if path.exists() else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{path}: damaged. Restore it from git, or delete it: {cause}") from error


def pinned_settings(workspace: Workspace) -> Settings:
    """Read the settings as the last preflight resolved them."""
    params = load_yaml(workspace.params)
    return check_settings({key: params[key] for key in params.keys() - {"pins"}}, [])


def unpinned_settings(workspace: Workspace, overrides: Sequence[str] = ()) -> Settings:
    """Read the settings as they are written now, with a default for each `auto`."""
    values = compose_settings(workspace.config.parent, list(overrides))
    return check_settings(auto.fill(values, {}), list(overrides))


def read_listing(path: Path) -> pa.Table:
    return read_table(path, "listing", 1)[0]


def workspace_pack(workspace: Workspace, settings: Settings) -> Pack:
    """Find the pack. A path in the settings starts at the workspace."""
    return _named_pack(workspace, settings.models.pack)


def judging_packs(workspace: Workspace, settings: Settings) -> dict[str, Pack]:
    """Find the audit's further recognisers."""
    return {name: _named_pack(workspace, x) for name, x in settings.audit.recognisers.items()}


def judge_pins(packs: Mapping[str, Pack]) -> dict[str, str]:
    return {name: f"sha256-{pack.recogniser_fingerprint}" for name, pack in packs.items()}


def _named_pack(workspace: Workspace, name: str) -> Pack:
    if name.startswith(SCHEME):
        return find_pack(local_pack(name, workspace))
    return find_pack(name if name in BUILT_IN else str(find_file(workspace, name)))
