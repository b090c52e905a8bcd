"""Tar archives, plain or compressed with gzip, bzip2 or xz."""

import bz2
import gzip
import lzma
import os
import posixpath
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

from facewright.sources.cache import stamp
from facewright.sources.entries import LARGEST_FILE
from facewright.sources.members import Member, check_unpacked_size, damaged_error, member_name

_COMPRESSED: dict[bytes, Callable[[Path], BufferedIOBase]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError)


def _decompressor(archive: Path) -> Callable[[Path], BufferedIOBase] | None:
    with archive.open("rb") as file:
        start = file.read(tarfile.BLOCKSIZE)
    if start[257:262] == b"ustar":  # a plain tar starts with a name, which may look like anything
        return None
    return next((opener for magic, opener in _COMPRESSED.items() if start.startswith(magic)), None)


def is_compressed_tar(archive: Path) -> bool:
    return _decompressor(archive) is not None


class _Limited:
    """A stream that refuses to go past the limit, before doing the work of getting there."""

    def __init__(self, archive: Path, stream: BufferedIOBase) -> None:
        self._archive, self._packed, self._stream = archive, archive.stat().st_size, stream
        self.tell = stream.tell
        self.last_read = b""

    def seek(self, position: int) -> int:
        check_unpacked_size(self._archive, self._packed, position)
        return self._stream.seek(position)

    def read(self, size: int) -> bytes:
        check_unpacked_size(self._archive, self._packed, self.tell() + size)
        self.last_read = self._stream.read(size)
        return self.last_read


def _member(
    archive: Path, stream: _Limited, info: tarfile.TarInfo, wanted: Callable[[str], bool]
) -> Member:
    name = member_name(archive, info.name)
    if info.issym() or info.islnk():
        folder = posixpath.dirname(name) if info.issym() else ""
        link = member_name(archive, posixpath.join(folder, info.linkname))
        return Member(name, reason="unreadable", link=link)
    if not wanted(name):
        return Member(name, reason="not_an_image")
    if not info.isfile() or info.issparse():
        return Member(name, reason="unreadable")
    if info.size > LARGEST_FILE:
        return Member(name, reason="too_large")
    return Member(name, info.offset_data, info.size, stream.read(info.size))


def tar_members(archive: Path, wanted: Callable[[str], bool]) -> Iterator[Member]:
    """Yield the files in stored order, with the content of those whose names are `wanted`."""
    opener = _decompressor(archive)
    with opener(archive) if opener else archive.open("rb") as file:
        stream = _Limited(archive, file)
        try:
            tar = tarfile.TarFile(
                fileobj=cast("IO[bytes]", stream), encoding="utf-8", errors="backslashreplace"
            )
            while info := tar.next():
                vars(tar)["members"].clear()  # or tarfile keeps millions of headers
                member = _member(archive, stream, info, wanted)
                if not info.isdir():
                    yield member
            # tarfile takes a damaged header for the end, and would lose the rest in silence.
            if stream.last_read != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("no end-of-archive mark")
            while stream.read(1 << 20):  # a compressed stream's checksum comes last
                pass
        except _DAMAGE as error:
            raise damaged_error(archive, error) from error


@lru_cache(maxsize=1)
def _open_stream(
    opener: Callable[[Path], BufferedIOBase], archive: Path, *_owner: object
) -> BufferedIOBase:
    return opener(archive)


def _read(stream: BufferedIOBase, places: Iterable[tuple[int, ...]]) -> Iterator[bytes | None]:
    for offset, size in places:
        try:
            stream.seek(offset)
            yield stream.read(size)
        except _DAMAGE:
            yield None


def read_tar(archive: Path, places: Iterable[tuple[int, ...]]) -> Iterator[bytes | None]:
    if opener := _decompressor(archive):
        # A compressed stream only runs forward. It stays open between calls, so that a worker
        # that is given rows in listed order decompresses it once, not once per chunk.
        owner = os.getpid(), threading.get_ident(), stamp(archive.stat())
        yield from _read(_open_stream(opener, archive, *owner), places)
    else:
        with archive.open("rb") as file:
            yield from _read(file, places)
