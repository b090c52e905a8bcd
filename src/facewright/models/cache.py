"""The user's cache of converted models."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from facewright.errors import UserError
from facewright.files import atomic, sha256

# Whatever decides the bytes of a converted model.
_CONVERTERS = ("convert_*", "graph", "insightface", "packs", "arcface_torch", "networks/*")


def cache_root() -> Path:
    """Give `$FACEWRIGHT_CACHE`, or Facewright's folder in the XDG cache."""
    if chosen := os.environ.get("FACEWRIGHT_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "facewright"


def cached(name: str, source: str, build: Callable[[Path], None]) -> Path:
    """Give the folder that `build` fills, building it once for each `source` and converter."""
    here = Path(__file__).parent
    code = [sha256(file) for name in _CONVERTERS for file in sorted(here.glob(f"{name}.py"))]
    key = hashlib.sha256(" ".join([source, *code]).encode()).hexdigest()[:16]
    folder = cache_root() / "models" / f"{name}-{key}"
    try:
        if not folder.is_dir():
            with atomic(folder) as partial:
                partial.mkdir()
                build(partial)
    except OSError as error:
        if not os.path.isdir(folder):  # otherwise another process got there first
            raise UserError(
                f"{folder.parent}: cannot store converted models: {error.strerror}. "
                "Set FACEWRIGHT_CACHE to a writable folder."
            ) from error
    return folder
