"""The listing of a source: which photos it holds, under which labels, with what content."""

import os
import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from facewright.data.tables import read_table, write_table
from facewright.errors import UserError
from facewright.files import sha256
from facewright.progress import progress

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff"}
    | {".pgm", ".ppm", ".pnm", ".gif", ".avif", ".heic", ".heif"}
)
_LITTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
_LISTING = pa.schema({"path": pa.string(), "label": pa.string(), "sha256": pa.string()})
_FILES_PER_THREAD = 512


def is_photo(path: str) -> bool:
    """Say whether a file's name marks it as an image."""
    return os.path.splitext(path)[1].lower() in IMAGE_SUFFIXES


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # a link back up the tree
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _LITTER:
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            else:
                yield prefix + entry.name


def list_files(source: Path) -> list[str]:
    """List the files under a folder, sorted, without hidden files and system litter."""
    try:
        paths = sorted(_walk(str(source), "", frozenset()))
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


def label_of(path: str) -> str:
    """Give a photo's label: its folder within the source, or "" for a photo in no folder."""
    # macOS stores accented names decomposed; the same person must get the same id everywhere.
    return unicodedata.normalize("NFC", path.rpartition("/")[0])


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def list_source(source: Path, hash_cache: Path | None = None) -> pa.Table:
    """List a folder of folders as `path`, `label` and `sha256`, sorted by path.

    The hash is "" for a file that is not a photo or cannot be read. With `hash_cache`, files
    whose size and times have not changed since the last call are not read again.
    """
    paths = list_files(source)
    known: dict[str, tuple[str, str]] = {}
    if hash_cache and hash_cache.exists():
        cached = read_table(hash_cache, "hash cache", 1)[0].to_pydict()
        entries = zip(cached["stamp"], cached["sha256"], strict=True)
        known = dict(zip(cached["path"], entries, strict=True))

    def identify(path: str) -> tuple[str, str]:
        if not is_photo(path):
            return "", ""
        file = source / path
        try:
            stamp, seen = _stamp(file), known.get(path)
            return seen if seen and seen[0] == stamp else (stamp, sha256(file))
        except OSError:
            return "", ""

    chunks = [paths[at : at + _FILES_PER_THREAD] for at in range(0, len(paths), _FILES_PER_THREAD)]
    found: list[tuple[str, str]] = []
    with ThreadPoolExecutor(2) as pool, progress("Listing", len(paths), "files") as advance:
        for chunk in pool.map(lambda names: [identify(name) for name in names], chunks):
            found += chunk
            advance(len(chunk))
    stamps, hashes = zip(*found, strict=True)
    if hash_cache:
        cache = pa.table({"path": paths, "stamp": stamps, "sha256": hashes})
        write_table(hash_cache, cache, "hash cache", 1)
    return pa.table([paths, list(map(label_of, paths)), hashes], schema=_LISTING)
