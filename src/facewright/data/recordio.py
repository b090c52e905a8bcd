"""MXNet's RecordIO framing, read and written without MXNet.

A frame is the magic word, 3 flag bits over a 29-bit length, and a body padded to 4 bytes. Writers
split a record wherever it holds the magic word on a 4-byte boundary. So every such word starts a
frame, and a reader finds its place again after any damage.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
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
_BLOCK_BYTES = 1 << 18  # stays in the processor's cache while it is searched, cut and hashed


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
    rest: list[bytes] = []
    while block := file.read(_BLOCK_BYTES):
        cuts = _magic_words(block)
        rest.append(block[: cuts[0]] if cuts else block)
        if cuts or len(rest) * _BLOCK_BYTES > 2 * _LONGEST:
            if piece := b"".join(rest):
                yield piece
            yield from (block[start:end] for start, end in pairwise(cuts))
            rest = [block[cuts[-1] :]] if cuts else []
    if rest:
        yield b"".join(rest)


def _frames(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield each frame with its flag."""
    for piece in _pieces(file):
        word = _word(piece)
        size = _frame_size(word)
        extra = len(piece) - size
        # What follows a sound frame may be one that was cut off, or that lost its magic word.
        if extra > 0 and (extra < 4 or extra == _frame_size(_word(piece, size))):
            yield word >> _LENGTH_BITS, piece[:size]
            yield _word(piece, size) >> _LENGTH_BITS, piece[size:]
        else:
            yield word >> _LENGTH_BITS, piece


def stored_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the frames of each record, sound or not. They cover the whole file."""
    offset, parts, unfinished = 0, list[bytes](), False
    for flag, frame in _frames(file):
        if parts and not (unfinished and flag in (_MIDDLE, _LAST)):
            stored = b"".join(parts)
            yield offset, stored
            offset, parts = offset + len(stored), []
        parts.append(frame)
        unfinished = flag in (_FIRST, _MIDDLE)
    if parts:
        yield offset, b"".join(parts)


def _joined(stored: bytes) -> bytes:
    """Put a split record together again. One that is damaged is empty."""
    parts: list[bytes] = []
    at = 0
    while at + _FRAME.size <= len(stored):
        magic, word = _FRAME.unpack_from(stored, at)
        flag, start = word >> _LENGTH_BITS, at + _FRAME.size
        if magic != _MAGIC or flag not in ((_MIDDLE, _LAST) if parts else (_FIRST,)):
            break
        parts.append(stored[start : start + (word & _LONGEST)])
        at += _frame_size(word)
        if flag == _LAST:
            return _MAGIC_BYTES.join(parts) if at == len(stored) else b""
    return b""


def parse_record(stored: bytes) -> Record | None:
    """Read one record from its frames, or give None if they are cut short or inconsistent."""
    if len(stored) < _FRAME.size:
        return None
    magic, word = _FRAME.unpack_from(stored)
    # Nearly every record is one whole frame, which is read in place.
    if magic == _MAGIC and word <= _LONGEST and len(stored) == _frame_size(word):
        body, at, end = stored, _FRAME.size, _FRAME.size + word
    else:
        body = _joined(stored)
        at, end = 0, len(body)
    if at + _HEADER.size > end:
        return None
    count, label, key, _ = _HEADER.unpack_from(body, at)
    at += _HEADER.size
    if at + 4 * count > end:
        return None
    labels = struct.unpack_from(f"<{count}f", body, at) if count else (label,)
    return Record(key, labels, body[at + 4 * count : end])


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
