"""Before the graph: check the settings and the source, and pin what DVC cannot see."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from facewright.data.listing import list_source
from facewright.data.tables import read_table, write_table
from facewright.errors import UserError
from facewright.files import write_text
from facewright.models.packs import Pack, find_pack
from facewright.workspace import auto
from facewright.workspace.code import code_hash
from facewright.workspace.compose import compose_settings
from facewright.workspace.layout import STARTER, Workspace
from facewright.workspace.settings import Settings, check_settings

log = logging.getLogger(__name__)

_PARAMS_HEADER = "# Rewritten before every run. Put settings in conf/config.yaml.\n"
_RESOLVED_HEADER = """\
# What `auto` meant for this data and hardware on the first run. The values stay put, so that
# another machine or a few more photos rerun nothing more. Delete a line to have it chosen again.
"""


@dataclass(frozen=True)
class Pins:
    """Everything that a run is based on. Making one changes nothing in the pipeline."""

    settings: Settings
    params: dict[str, Any]
    listing: pa.Table | None
    """None where the source is out of reach, and the earlier listing stands."""
    resolved: dict[str, Any]


def load_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML mapping that Facewright wrote; an absent file is an empty one."""
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {}) if path.exists() else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UserError(f"{path}: damaged. Restore it from git, or delete it: {error}") from error


def pinned_settings(workspace: Workspace) -> Settings:
    """Read the settings as the last preflight resolved them."""
    params = load_yaml(workspace.params)
    return check_settings({key: params[key] for key in params.keys() - {"pins"}}, [])


def read_listing(path: Path) -> pa.Table:
    return read_table(path, "listing", 1)[0]


def source_folder(workspace: Workspace, settings: Settings) -> Path:
    return workspace.root / Path(settings.source.path).expanduser()


def workspace_pack(workspace: Workspace, settings: Settings) -> Pack:
    """Find the pack. A path in the settings starts at the workspace."""
    file = workspace.root / Path(settings.models.pack).expanduser()
    is_path = "/" in settings.models.pack or file.suffix
    return find_pack(str(file) if is_path else settings.models.pack)


def round_pins(settings: Settings) -> dict[str, Any]:
    """Spell out the rounds for `foreach`. Only rounds with a student depend on its settings."""
    contest = settings.model_dump(mode="json", include={"student", "promotion", "clean"})
    rounds: dict[str, Any] = {"1": {"after": "out/gates/raw"}}
    for number in range(2, settings.rounds + 1):
        rounds[str(number)] = {"after": f"out/rounds/{number - 1}", **contest}
    return {"rounds": rounds, "last": settings.rounds}


def make_pins(workspace: Workspace, overrides: list[str]) -> Pins:
    """Check the settings, the pack and the source, cheapest first."""
    values = compose_settings(workspace.config.parent, overrides)
    resolved = load_yaml(workspace.resolved)
    settings = check_settings(auto.fill(values, resolved), overrides)
    listing = _list(workspace, settings)
    pack = workspace_pack(workspace, settings)
    if not workspace.salt.exists():
        raise UserError(
            f"{workspace.salt}: missing, and every id depends on it. "
            "Restore it with `dvc checkout` or `dvc pull`."
        )
    if open_keys := [key for key in auto.left_at_auto(values) if key not in resolved]:
        photos = read_listing(workspace.listing) if listing is None else listing
        chosen = auto.choose(values, photos, workspace.salt.read_bytes())
        resolved |= {key: chosen[key] for key in open_keys}
        settings = check_settings(auto.fill(values, resolved), overrides)

    stages = load_yaml(STARTER / "pipeline.yaml")["stages"]
    pins = {
        **round_pins(settings),
        "detector": f"sha256-{pack.detector_fingerprint}",
        "recogniser": f"sha256-{pack.recogniser_fingerprint}",
        "code": {stage: code_hash(stage) for stage in stages if stage != "preflight"},
        "report": {
            "licences": list(pack.licences),
            "pack": Path(pack.name).name,
            "settings": settings.model_dump(
                mode="json", exclude={"source", "models", "compute", "storage"}
            ),
        },
    }
    return Pins(settings, {**settings.model_dump(mode="json"), "pins": pins}, listing, resolved)


def _list(workspace: Workspace, settings: Settings) -> pa.Table | None:
    source = source_folder(workspace, settings)
    if workspace.root.is_relative_to(source.resolve()):
        raise UserError(f"{source}: the source holds the workspace. Keep them apart.")
    pinned = load_yaml(workspace.params).get("source", {}).get("path")
    if not source.exists() and pinned == settings.source.path and workspace.listing.exists():
        return None
    return list_source(source, workspace.state / "hashes.parquet")


def warn_if_unreachable(workspace: Workspace, pins: Pins) -> None:
    if pins.listing is None:
        source = source_folder(workspace, pins.settings)
        log.warning("%s: no such folder. Going on with its listing from the last run.", source)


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
    if pins.listing is not None:
        write_table(workspace.listing, pins.listing, "listing", 1)


def settle(workspace: Workspace, pins: Pins) -> None:
    """Make the pins last: record what `auto` meant, and clear away rounds that are gone."""
    if pins.resolved != load_yaml(workspace.resolved):
        write_text(workspace.resolved, _RESOLVED_HEADER + yaml.safe_dump(pins.resolved))
    workspace.open_parent.unlink(missing_ok=True)
    # The files stay in DVC's cache, and come back if the round does.
    for folder in workspace.out.glob("rounds/[0-9]*"):
        if folder.name not in pins.params["pins"]["rounds"]:
            for file in workspace.metrics.glob(f"*_{folder.name}.json"):
                file.unlink()
            shutil.rmtree(folder)
