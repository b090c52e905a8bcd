"""`dvc.lock` and `params.yaml`, read without a DVC repository, as they may be a commit's."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from facewright.errors import UserError
from facewright.lineage.steps import PARAMS, Step, Version

LOCK = "dvc.lock"


def parse_yaml(content: bytes, place: str) -> dict[str, Any]:
    """Read YAML 1.2 as DVC does. To PyYAML, the 1e-05 that DVC writes is text."""
    try:
        return dict(YAML(typ="safe").load(content) or {})
    except (YAMLError, TypeError, ValueError) as error:
        raise UserError(f"{place}: damaged. Restore it from git.") from error


def content_of(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""


def locked_steps(lock: bytes, params: dict[str, Any], place: str) -> Version:
    """Give a lock's entries, less those of rounds and test sets that the params no longer have."""
    named = params.get("pins", {}).get("report", {}).get("stages")

    def hashes(entries: list[dict[str, str]]) -> dict[str, str]:
        return {entry["path"]: entry["md5"] for entry in entries if entry["path"] != PARAMS}

    try:
        return Version.of(
            Step(
                name=name,
                params=entry.get("params", {}).get(PARAMS, {}),
                deps=hashes(entry.get("deps", [])),
                outs=hashes(entry["outs"]),
            )
            for name, entry in parse_yaml(lock, place).get("stages", {}).items()
            if named is None or name in named
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{place}: damaged. Restore it from git.") from error


def present_params(root: Path) -> dict[str, Any]:
    return parse_yaml(content_of(root / PARAMS), str(root / PARAMS))


def present_steps(root: Path, params: dict[str, Any]) -> Version:
    """Give every entry of a workspace's lock, up to date or not."""
    return locked_steps(content_of(root / LOCK), params, str(root / LOCK))
