"""A workspace's sources and label sheets: where they are, and keeping them out of git."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facewright.errors import UserError
from facewright.files import write_text
from facewright.sources.config import MAIN, SourceConfig
from facewright.sources.listing import list_source
from facewright.sources.locations import Location, is_address, kind_of, locate
from facewright.sources.records import companions
from facewright.sources.webdataset import is_pattern
from facewright.workspace.layout import Workspace
from facewright.workspace.settings import Settings

_PRIVATE = (
    ".partial-*/",
    "/out/",
    "/metrics/",
    "/inputs/salt",
    "/inputs/listing.parquet",
    "/inputs/labels.parquet",
    # Wherever a browser or a spreadsheet saved it, and under names such as "choices (1).csv".
    "choices*.csv*",
    "choices*.xlsx",
    "choices*.ods",
    ".choices*",
)


def named_sources(settings: Settings) -> dict[str, SourceConfig]:
    """Give every source, the main one first."""
    if MAIN in settings.sources:
        raise UserError(f"sources.{MAIN}: that name stands for `source`. Choose another.")
    return {MAIN: settings.source, **dict(sorted(settings.sources.items()))}


def source_locations(workspace: Workspace, settings: Settings) -> dict[str, Location]:
    sources = named_sources(settings)
    return {name: locate(source.path, workspace.root) for name, source in sources.items()}


def find_file(workspace: Workspace, path: str) -> Path:
    """Find a file that the settings name."""
    return Path(locate(path, workspace.root))


def rows_of(listing: pa.Table, source: str) -> pa.Table:
    return listing.filter(pc.equal(listing["source"], source))


def refuse_enclosing(workspace: Workspace, location: Location) -> None:
    if not is_address(location) and workspace.root.is_relative_to(Path(location).resolve()):
        raise UserError(f"{location}: the source holds the workspace. Keep them apart.")


def _places(workspace: Workspace, location: Path, rows: pa.Table) -> Iterator[Path]:
    yield location
    kind = rows["kind"][0].as_py()
    if kind == "recordio" and location.is_file():
        yield from companions(location)
    if kind == "list":
        ends = pc.min_max(rows["file"]).as_py().values()
        photos = Path(os.path.commonpath([(location.parent / x).parent.resolve() for x in ends]))
        if photos == workspace.root:
            raise UserError(
                f"{location}: its photos lie in the workspace's top folder, where git would see "
                "them. Move them into a folder of their own."
            )
        if photos.is_relative_to(workspace.root):
            # Only the top folder: one further down may be named after a person.
            yield workspace.root / photos.relative_to(workspace.root).parts[0]


def _ignore_pattern(workspace: Workspace, place: Path) -> str | None:
    folder = place.parent.resolve()
    if not folder.is_relative_to(workspace.root) or place.name == "..":
        return None
    parts = [*folder.relative_to(workspace.root).parts, place.name]
    parts = [re.sub(r"[\\\[\]*?]| $", r"\\\g<0>", part) for part in parts]
    if is_pattern(place):
        parts[-1] = re.sub(r"\{.*\}", "*", place.name)
    return "/" + "/".join(parts)


def personal_patterns(workspace: Workspace, settings: Settings, listing: pa.Table) -> list[str]:
    """Give the gitignore patterns of the sources, sheets and test sets inside the workspace."""
    places = [find_file(workspace, sheet) for sheet in settings.attributes.sheets]
    for config in settings.test_sets.values():
        places += (find_file(workspace, path) for path in config.places if not is_address(path))
        # A list, or a RecordIO file, has more files beside it.
        if config.fruits and not is_address(config.fruits):
            source = find_file(workspace, config.fruits)
            if source.is_file() and kind_of(source) != "archive":
                places += _places(workspace, source, list_source(source))
    for name, location in source_locations(workspace, settings).items():
        if not is_address(location):
            places += _places(workspace, Path(location), rows_of(listing, name))
    return [pattern for place in places if (pattern := _ignore_pattern(workspace, place))]


def _append(file: Path, lines: list[str]) -> None:
    present = file.read_text().splitlines() if file.exists() else []
    if missing := [line for line in dict.fromkeys(lines) if line not in present]:
        write_text(file, "".join(f"{line}\n" for line in present + missing))


def keep_private(workspace: Workspace, patterns: list[str]) -> None:
    """Hide personal data from git, and from DVC what it has no need to walk through."""
    _append(workspace.root / ".gitignore", ["/.facewright/", *_PRIVATE, *patterns])
    _append(workspace.root / ".dvcignore", ["/.facewright/", "/.venv/", *patterns])
