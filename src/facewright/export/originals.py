"""Copies photos, byte for byte, into a folder per person."""

import posixpath
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.spreadsheets import spreadsheet
from facewright.data.suffixes import image_suffix
from facewright.errors import UserError
from facewright.export.names import file_name, folder_names
from facewright.progress import progress
from facewright.sources.exports import LABELS
from facewright.sources.names import is_photo


def copy_photos(
    paths: pa.ChunkedArray, labels: pa.ChunkedArray, contents: Iterable[bytes | None], out: Path
) -> list[str]:
    """Fill the new folder `out`, and give each photo's path within it. `paths` are distinct.

    If a label is no safe name for a folder, `labels.csv` says which folder is whose.
    """
    people = pc.unique(labels).sort().to_pylist()
    folders = dict(zip(people, folder_names(people), strict=True))
    taken: dict[str, set[str]] = {label: set() for label in people}
    out.mkdir()
    for folder in folders.values():
        (out / folder).mkdir()
    copies = []
    with progress("Copying", len(paths), "photos") as advance:
        for path, label, photo in zip(paths.to_pylist(), labels.to_pylist(), contents, strict=True):
            if photo is None:
                raise UserError("A kept photo can no longer be read. Check the source, and retry.")
            # A record has no name of its own.
            name = posixpath.basename(path) + ("" if is_photo(path) else f".{image_suffix(photo)}")
            copies.append(f"{folders[label]}/{file_name(name, path, taken[label])}")
            (out / copies[-1]).write_bytes(photo)
            advance(1)
    if people != list(folders.values()):
        columns = {"class": range(len(people)), "label": people, "folder": list(folders.values())}
        with spreadsheet(out / LABELS) as add:
            add(pa.table(columns))
    return copies
