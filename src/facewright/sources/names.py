"""What a name says: whether it is a photo, whether it is litter, and whose photo it is."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff"}
    | {".pgm", ".ppm", ".pnm", ".gif", ".avif", ".heic", ".heif"}
)
_LITTER = frozenset({"__macosx", "icon\r", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
_EXPORT_NOTES = frozenset({"datasheet.md", "labels.csv", "faces.csv", "attributes.csv"})
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def is_photo(path: str) -> bool:
    """Say whether a file's name marks it as an image."""
    return os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES


def is_litter(name: str) -> bool:
    """Say whether a file or folder is hidden, or was left by an operating system."""
    return name.startswith(".") or name.lower() in _LITTER


def is_data(path: str) -> bool:
    """Say whether a path within a source is an input: not litter, nor an export's own notes."""
    return path not in _EXPORT_NOTES and not any(map(is_litter, path.split("/")))


def is_absolute(path: str) -> bool:
    """Say whether a tidy path starts at a root or a Windows drive."""
    return bool(_ABSOLUTE.match(path))


def tidy_path(path: str) -> str:
    """Write a path from any system with single forward slashes."""
    return posixpath.normpath(path.replace("\\", "/"))


def inner_path(path: str) -> str:
    """Make a stated path fit to name an entry: it can lead out of no folder that it is put in."""
    return re.sub(r"^([A-Za-z]:/|/|\.\./)+", "", tidy_path(path))


def exact_label(text: str) -> str:
    """Give a label in the one form that its id is made from."""
    # macOS stores accented names decomposed; the same person must get the same id everywhere.
    return unicodedata.normalize("NFC", text)


def label_of(path: str) -> str:
    """Give a photo's label: its folder within the source, or "" for a photo in no folder."""
    return exact_label(path.rpartition("/")[0])


def stated_label(text: str) -> str:
    """Give a label that may have been stored as a number: 3.0 is "3", but "003" stays."""
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else exact_label(text)


def made_unique(paths: Iterable[str]) -> list[str]:
    """Number the repeats of a path: a.jpg, a#2.jpg, a#3.jpg."""
    unique = list(paths)
    taken = dict.fromkeys(unique, 0)
    if len(taken) < len(unique):
        for row, path in enumerate(unique):
            taken[path] += 1
            if taken[path] > 1:
                stem, suffix = os.path.splitext(path)
                while (numbered := f"{stem}#{taken[path]}{suffix}") in taken:
                    taken[path] += 1
                unique[row] = numbered
    return unique
