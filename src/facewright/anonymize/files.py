"""Which inputs are photos and which videos, and what their outputs are called."""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from facewright.anonymize.clip import VIDEO_SUFFIXES
from facewright.anonymize.photo import PHOTO_FORMATS
from facewright.anonymize.recording import VIDEO_FORMATS
from facewright.errors import UserError
from facewright.sources.folder import walk
from facewright.sources.names import is_photo, made_unique

Kind = Literal["photo", "video", "other"]
_WRITTEN = {"photo": [*PHOTO_FORMATS], "video": [*VIDEO_FORMATS]}


class Task(NamedTuple):
    """An input and its output, as paths within their folders."""

    name: str
    output: str
    kind: Kind


def _kind(file: Path) -> Kind:
    if not file.is_file():  # a pipe, or a link to nothing
        return "other"
    if file.suffix.lower() in VIDEO_SUFFIXES:
        return "video"
    return "photo" if is_photo(file.name) else "other"


def _can_write(name: str, kind: Kind) -> bool:
    return Path(name).suffix.lower() in _WRITTEN.get(kind, ())


def single_task(source: Path, out: Path) -> Task:
    """Check a lone photo or video, and the name that it is to be written under."""
    if not source.exists():
        raise UserError(f"{source}: no such file or folder. Give a photo, a video or a folder.")
    if (kind := _kind(source)) == "other":
        raise UserError(
            f"{source}: not a photo or a video, by its name. Give a file such as .jpg or .mp4."
        )
    if os.path.lexists(out):
        raise UserError(f"{out}: already exists, and is left as it is. Choose a new file name.")
    if not _can_write(out.name, kind):
        raise UserError(
            f"{out}: a {kind} cannot be written under this name. "
            f"End it in one of {', '.join(sorted(_WRITTEN[kind]))}."
        )
    return Task(source.name, out.name, kind)


def folder_tasks(source: Path) -> list[Task]:
    """List a folder. A file of a kind that is read but not written gains a suffix."""
    names = sorted(walk(str(source)))
    kinds = [_kind(source / name) for name in names]
    if not set(kinds) - {"other"}:
        raise UserError(f"{source}: holds no photos or videos. Give a folder that does.")
    added = {"photo": ".jpg", "video": ".mp4", "other": ""}
    outputs = made_unique(
        name if _can_write(name, kind) else name + added[kind]
        for name, kind in zip(names, kinds, strict=True)
    )
    return list(map(Task, names, outputs, kinds))
