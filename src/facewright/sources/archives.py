"""One or more zip or tar archives as a source: folders of photos, or WebDataset shards."""

import hashlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from facewright.progress import progress
from facewright.sources.cache import scan_changed, stamp
from facewright.sources.entries import entries, values
from facewright.sources.folder import walk
from facewright.sources.names import is_data, is_litter, is_photo, label_of, made_unique
from facewright.sources.tars import is_compressed_tar, read_tar, tar_members
from facewright.sources.webdataset import (
    SIDECARS,
    Said,
    is_pattern,
    match_shards,
    read_sidecar,
    sidecars_of,
)
from facewright.sources.zips import read_zip, zip_members

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_MOST_LINKS = 40  # in a row, as on Linux
_SCANNED = pa.schema(
    {
        "file": pa.string(),
        "name": pa.string(),
        "sha256": pa.string(),
        "reason": pa.string(),
        "offset": pa.int64(),
        "size": pa.int64(),
        "said_label": pa.string(),
        "said_path": pa.string(),
    }
)
_Found = tuple[str, str | None, int, int]  # sha256, reason, offset, size


def is_archive(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _is_zip(archive: Path) -> bool:
    return archive.suffix.lower() == ".zip"


def _archive(location: Path, file: str) -> Path:
    """`file` is "" where the source is one archive, so that renaming that changes no listing."""
    return (location if location.is_dir() else location.parent) / file if file else location


def _shards(location: Path) -> list[str]:
    if location.is_dir():
        names = walk(str(location))
    elif is_pattern(location):
        names = iter(match_shards(location))
    else:
        return [""]
    return sorted(name for name in names if is_archive(name) and not is_litter(name))


def _scan(archive: Path, file: str) -> pa.Table:
    # A name that occurs twice means its last copy, as it does when the archive is unpacked.
    found: dict[str, _Found] = {}
    links: dict[str, str] = {}
    said: dict[str, Said | None] = {}
    members = zip_members if _is_zip(archive) else tar_members
    for member in members(archive, lambda name: is_photo(name) or name.endswith(SIDECARS)):
        name, content = member.name, member.content
        if any(map(is_litter, name.split("/"))):
            continue
        found.pop(name, None)
        if not is_photo(name):
            found[name] = "", "not_an_image", 0, 0
            if content is not None:
                said[name] = read_sidecar(name, content)
            continue
        digest = "" if content is None else hashlib.sha256(content).hexdigest()
        found[name] = digest, member.reason, member.offset, member.size
        if member.link:
            links[name] = member.link
    for name, target in links.items():
        for _ in range(_MOST_LINKS):
            target = links.get(target, target)
        found[name] = found.get(target, found[name])
    told = _match_sidecars(found, said) if said else {}
    ordered = sorted(found.items(), key=lambda item: item[1][2])
    rows = [(file, name, *facts, *told.get(name, (None, None))) for name, facts in ordered]
    columns = list(zip(*rows, strict=True))
    return pa.table(columns, schema=_SCANNED) if rows else _SCANNED.empty_table()


def _match_sidecars(found: dict[str, _Found], said: dict[str, Said | None]) -> dict[str, Said]:
    """Find what is said of each photo, and take those sidecars out of `found`."""
    photos = list(filter(is_photo, found))
    # Beside photos that are sorted into folders, a .txt is a caption or a list of landmarks.
    in_folders = len(set(map(label_of, photos))) > 1
    told = {}
    for photo in photos:
        sidecars = sidecars_of(photo, said)
        usable = (said[name] for name in sidecars if not (in_folders and name.endswith(".txt")))
        if first := next(filter(None, usable), None):
            told[photo] = first
            for name in sidecars:
                found.pop(name, None)
    return told


def _wrapping_folder(names: list[str]) -> str:
    tops = {name[: name.find("/") + 1] for name in names if is_photo(name)}
    return tops.pop() if len(tops) == 1 else ""


def list_archives(location: Path, cache: Path | None) -> pa.Table:
    """List an archive, a folder of them, or a pattern of them."""
    stamps = {file: stamp(_archive(location, file).stat()) for file in _shards(location)}
    with progress("Listing", len(stamps), "archives") as advance:

        def scan(file: str) -> pa.Table:
            scanned = _scan(_archive(location, file), file)
            advance(1)
            return scanned

        found = scan_changed(stamps, scan, cache, "archive cache") if stamps else None
    found = _SCANNED.empty_table() if found is None else found
    names = found["name"].to_pylist()
    wrapper = _wrapping_folder(names)
    names = [name.removeprefix(wrapper) for name in names]
    found = found.set_column(1, "name", pa.array(names, pa.string()))
    found = found.filter(pa.array(map(is_data, names), pa.bool_()))
    listing = entries(
        "archive",
        path=made_unique(path or name for name, path in values(found, "name", "said_path")),
        label=[
            label_of(name) if label is None else label
            for name, label in values(found, "name", "said_label")
        ],
        **{name: found[name] for name in ("sha256", "reason", "file", "offset", "size")},
    )
    # A compressed tar can be read at speed in its stored order only.
    compressed = any(is_compressed_tar(_archive(location, file)) for file in stamps)
    return listing if compressed else listing.sort_by("path")


def read_archives(location: Path, rows: pa.Table) -> Iterator[bytes | None]:
    for file, run in groupby(values(rows, "file", "offset", "size"), key=lambda row: row[0]):
        archive = _archive(location, file)
        yield from (read_zip if _is_zip(archive) else read_tar)(archive, (row[1:] for row in run))
