"""A folder per person, at any depth, and the reading of loose files."""

import os
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from facewright.data.tables import write_table
from facewright.errors import UserError
from facewright.files import sha256
from facewright.progress import progress
from facewright.sources.cache import read_cache, stamp
from facewright.sources.entries import LARGEST_FILE, entries, values
from facewright.sources.exports import LABELS, exported_labels
from facewright.sources.names import is_data, is_litter, is_photo, label_of

_FILES_PER_THREAD = 512


def walk(folder: str, prefix: str = "", above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Yield the files under a folder in no set order, following links."""
    real = os.path.realpath(folder)
    if real in above:  # a link back up the tree
        return
    with os.scandir(folder) as children:
        for child in children:
            if is_litter(child.name):
                continue
            # `is_dir` raises on a link to itself, which is only one more unreadable file.
            if os.path.isdir(child) if child.is_symlink() else child.is_dir():
                yield from walk(child.path, f"{prefix}{child.name}/", above | {real})
            elif prefix or is_data(child.name):
                yield prefix + child.name


def list_files(source: Path) -> list[str]:
    """List the files under a folder, sorted, without hidden files and system litter."""
    try:
        paths = sorted(walk(str(source)))
        "".join(paths).encode()
    except FileNotFoundError:
        raise UserError(
            f"{source}: no such folder. Give a folder that holds one folder of photos per person."
        ) from None
    except OSError as error:
        raise UserError(
            f"{error.filename}: {error.strerror}. "
            "Give a readable folder that holds one folder of photos per person."
        ) from error
    except UnicodeEncodeError:
        odd = next(path for path in paths if path != path.encode(errors="replace").decode())
        raise UserError(
            f"{source}: the name {odd!a} is not valid UTF-8. "
            "Rename it or, if it is, run with PYTHONUTF8=1."
        ) from None
    if not any(map(is_photo, paths)):
        raise UserError(
            f"{source}: holds no photos. Put each person's photos (JPEG, PNG and the like) "
            "in a folder of their own inside it."
        )
    return paths


def hash_files(
    root: Path, files: Sequence[str], cache: Path | None
) -> tuple[list[str], list[str | None]]:
    """Give each file's hash and no reason, or "" and the reason why it is of no use."""
    cached = read_cache(cache, "hash cache")
    rows = values(cached[0], "path", "stamp", "sha256") if cached else ()
    known = {path: (seen, digest) for path, seen, digest in rows}

    def identify(name: str) -> tuple[str, str, str | None]:
        if not is_photo(name):
            return "", "", "not_an_image"
        try:
            status = os.stat(os.path.join(root, name))
            if not stat.S_ISREG(status.st_mode):
                return "", "", "unreadable"
            if status.st_size > LARGEST_FILE:
                return "", "", "too_large"
            now, (seen, digest) = stamp(status), known.get(name, ("", ""))
            return now, digest if seen == now else sha256(root / name), None
        except (OSError, ValueError):
            return "", "", "unreadable"

    chunks = [files[at : at + _FILES_PER_THREAD] for at in range(0, len(files), _FILES_PER_THREAD)]
    found: list[tuple[str, str, str | None]] = []
    with ThreadPoolExecutor(2) as pool, progress("Listing", len(files), "files") as advance:
        for chunk in pool.map(lambda names: [identify(name) for name in names], chunks):
            found += chunk
            advance(len(chunk))
    stamps, hashes, reasons = zip(*found, strict=True)
    if cache:
        table = pa.table({"path": files, "stamp": stamps, "sha256": hashes})
        write_table(cache, table, "hash cache", 1)
    return list(hashes), list(reasons)


def list_folder(source: Path, cache: Path | None) -> pa.Table:
    """List a folder's files, each labelled by the folder that it is in."""
    paths = list_files(source)
    hashes, reasons = hash_files(source, paths, cache)
    named = exported_labels(source / LABELS, "folder")
    labels = [named.get(label, label) for label in map(label_of, paths)]
    return entries("folder", path=paths, label=labels, sha256=hashes, reason=reasons, file=paths)


def read_files(root: Path, rows: pa.Table) -> Iterator[bytes]:
    for name in rows["file"].to_pylist():
        with open(os.path.join(root, name), "rb") as file:
            yield file.read(min(os.fstat(file.fileno()).st_size, LARGEST_FILE))
