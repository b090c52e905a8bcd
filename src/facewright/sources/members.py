"""What zip and tar have in common: their members, and the limits on them.

Nothing is ever unpacked to disk. A member is read into memory from its place in the archive.
"""

from pathlib import Path
from typing import NamedTuple

from facewright.errors import UserError
from facewright.sources.names import is_absolute, tidy_path

# Photos hardly compress. Even uncompressed bitmaps, and tar's padding, stay far below this.
_MOST_EXPANSION = 100
_ALWAYS_ALLOWED = 1 << 28


class Member(NamedTuple):
    """A file in an archive. `content` is None if there is a `reason`, or for a link."""

    name: str
    offset: int = 0
    size: int = 0
    content: bytes | None = None
    reason: str | None = None
    link: str | None = None


def member_name(archive: Path, stated: str) -> str:
    """Tidy a member's name, and refuse the archive if that leads out of its folder."""
    name = tidy_path(stated)
    if is_absolute(name) or name.partition("/")[0] == "..":
        raise UserError(
            f"{archive}: refused, because it names a path outside its own folder: {stated!a}. "
            "If you trust it, pack its photos again with relative paths."
        )
    return name


def check_unpacked_size(archive: Path, packed: int, unpacked: int) -> None:
    """Refuse an archive of `packed` bytes that unpacks to more than photos would."""
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_EXPANSION * packed):
        raise UserError(
            f"{archive}: refused, because it unpacks past the limit of {_MOST_EXPANSION} times its "
            f"own size (or {_ALWAYS_ALLOWED >> 20} MiB, if that is more). "
            "If you trust it, unpack it and give the folder."
        )


def damaged_error(archive: Path, cause: object) -> UserError:
    return UserError(f"{archive}: damaged or cut short ({cause}). Download or copy it again.")
