"""Zip archives. A worker reads a member by its offset, without loading the archive's directory."""

import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from facewright.errors import UserError
from facewright.sources.entries import LARGEST_FILE
from facewright.sources.members import Member, check_unpacked_size, damaged_error, member_name

_LOCAL_HEADER = struct.Struct("<8xH16xHH")  # method, and the lengths of name and extra field
_ENCRYPTED, _UTF8 = 1, 1 << 11


def _name(info: zipfile.ZipInfo) -> str:
    # macOS and Info-ZIP write UTF-8 without setting the flag that says so.
    if not info.flag_bits & _UTF8:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _content(file: BinaryIO, offset: int, size: int, most: int) -> bytes | None:
    try:
        file.seek(max(offset, 0))
        method, name, extra = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        file.seek(name + extra, 1)
        packed = file.read(size)
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, most) if method else packed
    except (struct.error, zlib.error):
        return None


def _directory(archive: Path) -> list[tuple[str, zipfile.ZipInfo]]:
    try:
        with zipfile.ZipFile(archive) as opened:
            infos = sorted(opened.infolist(), key=lambda info: info.header_offset)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise damaged_error(archive, error) from error
    unpacked = sum(max(info.file_size, info.compress_size) for info in infos)
    check_unpacked_size(archive, archive.stat().st_size, unpacked)
    named = [(member_name(archive, _name(info)), info) for info in infos]
    for info in infos:
        if info.flag_bits & _ENCRYPTED:
            raise UserError(f"{archive}: needs a password. Unpack it and give the folder.")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(
                f"{archive}: compressed by a method other than Deflate. "
                "Unpack it and give the folder."
            )
    return [(name, info) for name, info in named if not info.filename.endswith(("/", "\\"))]


def zip_members(archive: Path, wanted: Callable[[str], bool]) -> Iterator[Member]:
    """Yield the files in stored order, with the content of those whose names are `wanted`."""
    with archive.open("rb") as file:
        for name, info in _directory(archive):
            place = info.header_offset, info.compress_size
            if not wanted(name):
                yield Member(name, reason="not_an_image")
            elif max(info.file_size, info.compress_size) > LARGEST_FILE:
                yield Member(name, reason="too_large")
            else:
                content = _content(file, *place, info.file_size + 1)
                sound = content is not None and zlib.crc32(content) == info.CRC
                yield Member(name, *place, content) if sound else Member(name, reason="corrupt")


def read_zip(archive: Path, places: Iterable[tuple[int, ...]]) -> Iterator[bytes | None]:
    with archive.open("rb") as file:
        for offset, size in places:
            yield _content(file, offset, size, LARGEST_FILE)
