"""Finds the folder that the paths in a list of photos start at."""

import os
import posixpath
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from facewright.errors import UserError
from facewright.sources.entries import UnreachableSourceError
from facewright.sources.names import is_absolute, is_litter

_SAMPLE = 32
_MOST_CHILDREN = 200  # A folder with more holds people or photos, not collections of them.


def _subfolders(folders: list[Path]) -> list[Path]:
    found = []
    for folder in folders:
        if os.access(folder, os.R_OK | os.X_OK):
            with os.scandir(folder) as scan:
                children = list(islice(scan, _MOST_CHILDREN))
            found += [Path(x) for x in children if os.path.isdir(x) and not is_litter(x.name)]
    return sorted(found)


def _nearby(home: Path) -> Iterator[list[Path]]:
    """Yield the folders to try, nearest first."""
    for start in (home, home.parent):
        yield [start]
        yield (children := _subfolders([start]))
        yield _subfolders(children)


def _as_stored(root: Path, path: str) -> str:
    """Spell a path as the file system does: macOS decomposes accents, and other systems do not."""
    if path.isascii():
        return path
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next((form for form in forms if os.path.exists(root / form)), path)


def _search(listed_in: Path, paths: list[str]) -> Path | None:
    sample = paths[:: -(len(paths) // -_SAMPLE)]
    for folders in _nearby(listed_in.parent):
        hits = {x: sum(os.path.isfile(x / _as_stored(x, path)) for path in sample) for x in folders}
        if most := max(hits.values(), default=0):
            best = {x.resolve(): x for x in reversed(folders) if hits[x] == most}
            if len(best) > 1:
                one, other, *_ = sorted(best.values())
                raise UserError(
                    f"{listed_in}: its photos are both in {one} and in {other}. "
                    "Put the list in the folder that it describes."
                )
            return best.popitem()[1]
    return None


def find_photos(listed_in: Path, stated: list[str]) -> tuple[Path, list[str]]:
    """Give the root of a list's photos, and their paths from it. `listed_in` has no links."""
    home = listed_in.parent
    if all(map(is_absolute, stated)):
        shared = posixpath.commonprefix(stated).rpartition("/")[0] + "/"
        paths = [path.removeprefix(shared) for path in stated]
        # A list made on another machine still fits a copy of the photos near it.
        root = Path(shared) if os.path.isdir(shared) else _search(listed_in, paths)
    else:
        root, paths = _search(listed_in, stated), stated
    if root is None:
        raise UnreachableSourceError(
            f"{listed_in}: its photos, such as {stated[0]}, are not in {home} or the folders "
            "around it",
            "Put the list in the folder that its paths start at.",
        )
    root = root.resolve()
    paths = [os.path.relpath(path, root) if path[0] == "/" else path for path in paths]
    return root, [_as_stored(root, path) for path in paths]
