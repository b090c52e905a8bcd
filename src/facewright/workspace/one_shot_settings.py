"""Settings for a command that has no workspace."""

import tempfile
from pathlib import Path

import yaml

from facewright.errors import UserError
from facewright.workspace import auto
from facewright.workspace.compose import compose_settings
from facewright.workspace.settings import Settings, check_settings


def one_shot_settings(file: Path | None, overrides: list[str]) -> Settings:
    """Compose the defaults, a YAML file such as a workspace's conf/config.yaml, and overrides."""
    try:
        own = {"defaults": ["facewright", "_self_"], "source": {"path": "."}}
        own |= (yaml.safe_load(file.read_bytes()) or {}) if file else {}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise UserError(f"{file}: cannot be read as YAML settings: {error}") from error
    with tempfile.TemporaryDirectory() as scratch:
        conf = Path(scratch)
        (conf / "config.yaml").write_text(yaml.safe_dump(own, sort_keys=False))
        # The folders beside a workspace's file hold its own presets.
        for presets in file.resolve().parent.glob("*/") if file else ():
            (conf / presets.name).symlink_to(presets)
        try:
            return check_settings(auto.fill(compose_settings(conf, overrides), {}), overrides)
        except UserError as error:
            message = str(error).replace(scratch, "conf").replace("conf/config.yaml", str(file))
            raise UserError(message) from None


def command_settings(overrides: list[str], sections: tuple[str, ...]) -> Settings:
    """Compose the defaults and overrides, refusing those outside the sections that apply."""
    settings = one_shot_settings(None, overrides)
    for key in (override.lstrip("+").partition("=")[0] for override in overrides):
        if not f"{key}.".startswith(tuple(f"{section}." for section in sections)):
            raise UserError(
                f"command line: {key} has no effect here. Leave it out: "
                f"the settings that apply are under {', '.join(sections)}."
            )
    return settings
