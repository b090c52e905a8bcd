"""A table or list of paths and labels as a source."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.sheets import Sheet, read_sheet
from facewright.errors import UserError
from facewright.sources.entries import entries, values
from facewright.sources.folder import hash_files, read_files
from facewright.sources.geometry import read_geometry
from facewright.sources.names import (
    inner_path,
    is_photo,
    label_of,
    made_unique,
    stated_label,
    tidy_path,
)
from facewright.sources.roots import find_photos

log = logging.getLogger(__name__)

LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".parquet", ".xlsx")
_PATH_NAMES = ("path", "file", "filename", "filepath", "image path", "image", "photo")
_LABEL_NAMES = (
    *("label", "identity", "identity id", "person", "person id", "subject", "subject id"),
    *("class", "class id", "name"),
)
_BARE_PATHS = "name id"  # VGGFace2's boxes and landmarks leave out ".jpg"
_SAMPLE = 100
_HEADER_ADVICE = "Add a header row that names the columns `path` and `label`."


def _path_column(sheet: Sheet) -> str:
    """Find the column that holds photos' names, whatever it is called."""
    head = sheet.table.slice(0, _SAMPLE).to_pydict()
    counts = {name: sum(is_photo(cell or "") for cell in cells) for name, cells in head.items()}
    if not (most := max(counts.values(), default=0)):
        if bare := sheet.find(_BARE_PATHS):
            return bare
        raise UserError(
            f"{sheet.path}: no column holds the paths of photos, such as Ann/1.jpg. "
            "Give a list with a row per photo, and the extension in each path."
        )
    columns = [name for name, count in counts.items() if 2 * count > most]
    named = [column for name in _PATH_NAMES if (column := sheet.find(name)) in columns]
    if not named and len(columns) > 1:
        raise UserError(f"{sheet.path}: {len(columns)} columns hold paths. {_HEADER_ADVICE}")
    return str((named or columns)[0])


def _label_column(sheet: Sheet, path: str) -> str | None:
    columns: list[str] = sheet.table.column_names
    others = [name for name in columns if name != path]
    if sheet.has_header:
        named = (sheet.find(name) for name in _LABEL_NAMES)
        label = next((column for column in named if column in others), None)
        # Beside further columns, `id` usually numbers the rows.
        return label or (sheet.find("id") if len(others) == 1 else None)
    if len(others) <= 1:
        return others[0] if others else None
    if path == columns[-1]:  # im2rec: key, labels, path
        return columns[1]
    if path == columns[1] and sheet.path.suffix == ".lst":  # InsightFace: aligned, path, label
        return columns[2]
    raise UserError(
        f"{sheet.path}: any of {len(others)} columns may be the label. {_HEADER_ADVICE}"
    )


def _labels(sheet: Sheet, path: str, paths: list[str]) -> list[str]:
    if column := _label_column(sheet, path):
        cells = pc.replace_substring(sheet.table[column].fill_null(""), "\N{NO-BREAK SPACE}", " ")
        labels = list(map(stated_label, cells.to_pylist()))
        if len(labels) > 1000 and set(labels) in ({"0", "1"}, {"-1", "1"}):
            raise UserError(
                f"{sheet.path}: its labels say yes or no, so they do not name people. "
                "If they are an attribute, put the file in attributes.sheets."
            )
        return labels
    folders = list(map(label_of, paths))
    in_folders = len(set(folders)) > 1
    if sheet.table.num_columns > 1:
        outcome = "each photo's folder is its label" if in_folders else "the photos are unlabelled"
        log.warning("%s: no column is called `label`, so %s.", sheet.path, outcome)
    return folders if in_folders else [""] * len(paths)


def _mark_repeats(listing: pa.Table) -> pa.Table:
    """Drop rows that say nothing new. Another label or box may mean another face in the photo."""
    if pc.count_distinct(listing["file"]).as_py() == len(listing):
        return listing
    seen, reasons = set(), []
    for reason, *said in values(listing, "reason", "file", "label", "box", "landmarks"):
        reasons.append(reason or ("listed_twice" if repr(said) in seen else None))
        seen.add(repr(said))
    at = listing.column_names.index("reason")
    return listing.set_column(at, "reason", pa.array(reasons, pa.string()))


def list_listed(location: Path, cache: Path | None) -> pa.Table:
    """List the photos that a table names, sorted by path."""
    sheet = read_sheet(location)
    column = _path_column(sheet)
    stated = sheet.table[column].to_pylist()
    if None in stated:
        raise UserError(
            f"{location}, line {sheet.lines[stated.index(None)]}: the path is empty. "
            "Fill it in, or delete the row."
        )
    if column == sheet.find(_BARE_PATHS):
        stated = [path if is_photo(path) else f"{path}.jpg" for path in stated]
    home = location.parent.resolve()
    root, found = find_photos(home / location.name, list(map(tidy_path, stated)))
    hashes, reasons = hash_files(root, found, cache)
    paths, way = list(map(inner_path, found)), os.path.relpath(root, home)
    listing = entries(
        "list",
        path=made_unique(paths),
        label=_labels(sheet, column, paths),
        sha256=hashes,
        reason=reasons,
        file=[f"{way}/{path}" for path in found],
        **read_geometry(sheet),
    )
    return _mark_repeats(listing).sort_by("path")


def read_listed(location: Path, rows: pa.Table) -> Iterator[bytes]:
    return read_files(location.parent, rows)
