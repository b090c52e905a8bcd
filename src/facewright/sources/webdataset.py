"""WebDataset: patterns of shards, and the files beside a photo that say whose it is."""

import glob
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from facewright.sources.entries import UnreachableSourceError
from facewright.sources.names import exact_label, inner_path, stated_label

SIDECARS = (".json", ".cls", ".txt")
"""In order of precedence."""
_LABEL_KEYS = ("label", "identity", "person", "class", "cls")
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")
_WILDCARD = re.compile(r"[*?\[]")


class Said(NamedTuple):
    """What a sidecar says of its photo."""

    label: str
    path: str | None = None


def _expand_braces(pattern: str) -> list[str]:
    if not (found := _BRACES.search(pattern)):
        return [pattern]
    first, last, listed = found.groups()
    numbers = range(int(first), int(last) + 1) if first else ()
    options = listed.split(",") if listed else [f"{n:0{len(first)}}" for n in numbers]
    tails = _expand_braces(pattern[found.end() :])
    return [pattern[: found.start()] + option + tail for option in options for tail in tails]


def _is_pattern(text: str) -> bool:
    return bool(_BRACES.search(text) or _WILDCARD.search(text))


def is_pattern(location: Path) -> bool:
    return _is_pattern(location.name) and not location.exists()


def match_shards(pattern: Path) -> list[str]:
    """Name the files in a pattern's folder that its last part matches. Braces allow no gaps."""
    names = set()
    for option in _expand_braces(pattern.name):
        if not (found := glob.glob(option, root_dir=pattern.parent)):
            raise UnreachableSourceError(
                f"{pattern.parent / option}: no such shard", "Check the pattern."
            )
        names.update(found)
    return sorted(names)


def read_sidecar(name: str, content: bytes) -> Said | None:
    """Understand a `.json`, `.cls` or `.txt`, if it gives a label."""
    try:
        text = content.decode("utf-8-sig").strip()
        if not name.lower().endswith(".json"):
            return Said(stated_label(text)) if text and "\n" not in text else None
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    path = fields.get("path")
    for label in map(fields.get, _LABEL_KEYS):
        if isinstance(label, str | int | float):
            given = exact_label(label) if isinstance(label, str) else stated_label(str(label))
            return Said(given, inner_path(path) if path and isinstance(path, str) else None)
    return None


def sidecars_of(photo: str, present: Mapping[str, object]) -> list[str]:
    """Name a photo's sidecars. Its key ends at the last dot of its name, or else at the first."""
    folder, slash, name = photo.rpartition("/")
    for key in (os.path.splitext(photo)[0], folder + slash + name.partition(".")[0]):
        if found := [key + suffix for suffix in SIDECARS if key + suffix in present]:
            return found
    return []
