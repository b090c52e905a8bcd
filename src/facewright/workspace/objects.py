"""DVC's objects: files that are named after their hash, in its cache and on a remote alike."""

import hashlib
import re
from pathlib import Path

from facewright.errors import UserError

FOLDER = ".dir"
"""Ends the hash of a folder, whose object lists the hash of each file."""
_DIGEST = re.compile(r"[0-9a-f]{32}(\.dir)?")


def object_name(digest: str) -> str:
    """Give an object's place, which is the same in DVC's cache and on a remote."""
    if not _DIGEST.fullmatch(digest):
        raise UserError(f"dvc.lock: {digest!r} is not a hash. Restore the file from git.")
    return f"files/md5/{digest[:2]}/{digest[2:]}"


def md5(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def is_intact(file: Path, digest: str) -> bool:
    return md5(file) == digest.removesuffix(FOLDER)
