"""Hydra composition: packaged defaults, then the workspace's file, then the command line."""

from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from facewright.errors import UserError
from facewright.workspace.layout import STARTER

_PACKAGED = STARTER / "conf"


def split_overrides(conf: Path, overrides: list[str]) -> tuple[dict[str, str], DictConfig]:
    """Tell choices of a preset (`profile=tiny`) from values (`train.steps=100`)."""
    presets, values = {}, OmegaConf.create()
    for override in overrides:
        key, equals, value = override.lstrip("+").partition("=")
        if not (key and equals):
            raise UserError(f"command line: {override!r} is not a setting. Write it as key=value.")
        options = {file.stem for root in (conf, _PACKAGED) for file in (root / key).glob("*.yaml")}
        if not options:
            try:
                values.merge_with_dotlist([f"{key}={value}"])
            except (OmegaConfBaseException, yaml.YAMLError) as error:
                raise UserError(
                    f"command line: the value in {override} cannot be read. If it is text, "
                    f"""quote it: {key}='"..."'"""
                ) from error
        elif value in options:
            presets[key] = value
        else:
            raise UserError(
                f"command line: {key} has no preset {value!r}. "
                f"Choose from {', '.join(sorted(options))}, or set one value as {key}.NAME=VALUE."
            )
    return presets, values


def _require_defaults(file: Path) -> None:
    # Without them the gates would have no rules; after `_self_` they would undo the user's values.
    own = OmegaConf.load(file)
    if list(OmegaConf.select(own, "defaults", default=[]))[:1] != ["facewright"]:
        raise UserError(
            f"{file}: its defaults must start with Facewright's. Begin the file with: "
            "defaults: [facewright, _self_]"
        )


def compose_settings(conf: Path, overrides: list[str]) -> dict[str, Any]:
    """Compose `conf/config.yaml` with `key=value` overrides. Values are not checked yet."""
    presets, values = split_overrides(conf, overrides)
    packaged = QuotedString(f"file://{_PACKAGED}", Quote.single).with_quotes()
    search = f"hydra.searchpath=[{packaged}]"
    choices = [f"{group}={option}" for group, option in presets.items()]
    try:
        with initialize_config_dir(str(conf), version_base="1.3"):
            composed = compose("config", [search, *choices])
        _require_defaults(conf / "config.yaml")
        # Hydra puts the workspace's own values last, where they would silently beat a preset
        # that was chosen on the command line.
        with initialize_config_dir(str(conf), version_base="1.3"):
            chosen = [compose(None, [search, f"+{choice}"]) for choice in choices]
        for layer in (composed, *chosen):
            OmegaConf.set_struct(layer, False)  # Pydantic, not Hydra, knows which keys exist
        merged = OmegaConf.merge(composed, *chosen, values)
        return cast("dict[str, Any]", OmegaConf.to_container(merged, resolve=True))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        cause = " ".join(str(error).partition("Config search path")[0].split())
        raise UserError(f"{conf / 'config.yaml'}: the settings cannot be read: {cause}") from error
