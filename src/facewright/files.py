"""Writes that either finish or leave nothing behind."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PARTIAL = ".partial-"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path at which to make a file or folder, which then takes the place of `target`.

    A file replaces an existing file. A folder replaces only an empty folder.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=target.parent))
    try:
        yield scratch / target.name
        os.replace(scratch / target.name, target)
    finally:
        shutil.rmtree(scratch)


def remove_partials(folder: Path) -> None:
    """Remove what killed writes left in a folder that nothing is writing to now."""
    for partial in folder.glob(f"{_PARTIAL}*"):
        shutil.rmtree(partial)


def write_text(target: Path, text: str) -> None:
    """Replace a text file atomically."""
    with atomic(target) as partial:
        partial.write_text(text, encoding="utf-8")


def sha256(path: Path) -> str:
    """Hash a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
