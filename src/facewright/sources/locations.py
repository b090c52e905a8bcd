"""Where a source is, and which kind it is."""

import os
from pathlib import Path
from typing import Literal

from facewright.errors import UserError
from facewright.sources.archives import is_archive
from facewright.sources.entries import UnreachableSourceError
from facewright.sources.folder import walk
from facewright.sources.lists import LIST_SUFFIXES
from facewright.sources.names import is_photo
from facewright.sources.records import rec_files
from facewright.sources.webdataset import is_pattern, match_shards

Location = str | Path
Kind = Literal["folder", "archive", "list", "recordio", "s3"]

_KINDS = (
    "Give a folder of photos, a zip or tar, a list (CSV, TSV, Parquet, xlsx, .lst, .txt), "
    "a .rec, or an s3:// prefix."
)


def is_s3(location: Location) -> bool:
    # One slash, because a Path makes that of two.
    return str(location).startswith("s3:/")


def is_address(location: Location) -> bool:
    """Say whether a location is meant to be somewhere other than this machine's files."""
    return is_s3(location) or "://" in str(location)


def locate(location: Location, start: Path) -> Location:
    """Make a location independent of the current folder. A relative one begins at `start`."""
    return location if is_address(location) else start.absolute() / os.path.expanduser(location)


def _kind_of_folder(folder: Path) -> Kind:
    if (folder / "train.rec").exists():
        return "recordio"
    if any(map(is_photo, walk(str(folder)))):
        return "folder"
    if rec_files(folder):
        return "recordio"
    return "archive" if any(map(is_archive, walk(str(folder)))) else "folder"


def kind_of(location: Location) -> Kind:
    """Recognise a source by its name or, for a folder, by what is in it."""
    if is_s3(location):
        return "s3"
    if is_address(location):
        raise UserError(f"{location}: only s3:// addresses can be read. {_KINDS}")
    path = Path(location)
    try:
        if path.is_dir():
            return _kind_of_folder(path)
        if is_pattern(path) and is_archive(path.name) and match_shards(path):
            return "archive"
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        what = "file" if path.suffix else "folder"
        raise UnreachableSourceError(f"{path}: no such {what}", _KINDS) from None
    except OSError as error:
        raise unreadable_error(location, error) from error
    if is_archive(path.name):
        return "archive"
    if path.suffix.lower() == ".rec":
        return "recordio"
    if path.suffix.lower() in LIST_SUFFIXES:
        return "list"
    raise UserError(f"{path}: not a kind of source that Facewright reads. {_KINDS}")


def unreadable_error(location: Location, error: OSError) -> UnreachableSourceError:
    place, cause = error.filename or location, error.strerror or error
    return UnreachableSourceError(f"{place}: {cause}", "Make it readable, or give another source.")
