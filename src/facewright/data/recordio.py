"""MXNet's RecordIO framing, read and written without MXNet.

A frame is the magic word, 3 flag bits over a 29-bit length, and a body padded to 4 bytes. Writers
split a record wherever it holds the magic word on a 4-byte boundary. So every such word starts a
frame, and a reader finds its place again after any damage.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np

_MAGIC = 0xCED7230A
_MAGIC_BYTES = _MAGIC.to_bytes(4, "little")
_FRAME = struct.Struct("<II")
_HEADER = struct.Struct("<IfQQ")
_LENGTH_BITS = 29
_LONGEST = (1 << _LENGTH_BITS) - 1
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_BLOCK_BYTES = 1 << 23


class Record(NamedTuple):
    """`payload` is empty in InsightFace's header and identity records."""

    key: int
    labels: tuple[float, ...]
    payload: bytes


def _magic_words(data: bytes) -> list[int]:
    words = np.frombuffer(data, "<u4", len(data) // 4)
    return list((np.flatnonzero(words == _MAGIC) * 4).tolist())


def _frame_size(word: int) -> int:
    return _FRAME.size + ((word & _LONGEST) + 3 & ~3)


def _word(data: bytes, at: int = 0) -> int:
    return int.from_bytes(data[at + 4 : at + 8], "little")


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    """Cut a file before every magic word."""
    rest = b""
    while block := file.read(_BLOCK_BYTES):
        data, start = rest + block, 0
        for cut in _magic_words(block):
            if end := len(rest) + cut:
                yield data[start:end]
                start = end
        rest = data[start:]
        if len(rest) > _frame_size(_LONGEST):
            yield rest
            rest = b""
    if rest:
        yield rest


def _frames(file: BinaryIO) -> Iterator[bytes]:
    for piece in _pieces(file):
        size = _frame_size(_word(piece))
        extra = len(piece) - size
        # What follows a sound frame may be one that was cut off, or that lost its magic word.
        if extra > 0 and (extra < 4 or extra == _frame_size(_word(piece, size))):
            yield from (piece[:size], piece[size:])
        else:
            yield piece


def stored_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the frames of each record, sound or not. They cover the whole file."""
    offset, parts, unfinished = 0, list[bytes](), False
    for frame in _frames(file):
        flag = _word(frame) >> _LENGTH_BITS
        if parts and not (unfinished and flag in (_MIDDLE, _LAST)):
            stored = b"".join(parts)
            yield offset, stored
            offset, parts = offset + len(stored), []
        parts.append(frame)
        unfinished = flag in (_FIRST, _MIDDLE)
    if parts:
        yield offset, b"".join(parts)


def _body(stored: bytes) -> bytes | None:
    parts: list[bytes] = []
    at = 0
    while at + _FRAME.size <= len(stored):
        magic, word = _FRAME.unpack_from(stored, at)
        flag, start = word >> _LENGTH_BITS, at + _FRAME.size
        if magic != _MAGIC or flag not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            return None
        parts.append(stored[start : start + (word & _LONGEST)])
        at += _frame_size(word)
        if flag in (_WHOLE, _LAST):
            return _MAGIC_BYTES.join(parts) if at == len(stored) else None
    return None


def parse_record(stored: bytes) -> Record | None:
    """Read one record from its frames, or give None if they are cut short or inconsistent."""
    body = _body(stored)
    if body is None or len(body) < _HEADER.size:
        return None
    count, label, key, _ = _HEADER.unpack_from(body)
    start = _HEADER.size + 4 * count
    if start > len(body):
        return None
    labels = struct.unpack_from(f"<{count}f", body, _HEADER.size) if count else (label,)
    return Record(key, labels, body[start:])


class RecordWriter:
    """Writes a `.rec` and its `.idx`."""

    def __init__(self, rec: Path, idx: Path) -> None:
        self._paths = rec, idx

    def __enter__(self) -> Self:
        with ExitStack() as files:
            self._rec, self._idx = (files.enter_context(path.open("wb")) for path in self._paths)
            self._files = files.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def write(self, key: int, labels: Sequence[float], payload: bytes) -> None:
        """Add a record. One label is stored as a number and several as an array, as MXNet does."""
        if len(labels) == 1:
            body = _HEADER.pack(0, labels[0], key, 0) + payload
        else:
            array = struct.pack(f"<{len(labels)}f", *labels)
            body = _HEADER.pack(len(labels), 0, key, 0) + array + payload
        if len(body) > _LONGEST:
            raise ValueError(f"A record holds at most {_LONGEST} bytes, not {len(body)}.")
        self._idx.write(b"%d\t%d\n" % (key, self._rec.tell()))
        cuts = _magic_words(body)
        flags = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if cuts else [_WHOLE]
        starts = [0, *(cut + 4 for cut in cuts)]
        for flag, start, end in zip(flags, starts, [*cuts, len(body)], strict=True):
            self._rec.write(_FRAME.pack(_MAGIC, flag << _LENGTH_BITS | end - start))
            self._rec.write(body[start:end])
        self._rec.write(bytes(-len(body) % 4))
