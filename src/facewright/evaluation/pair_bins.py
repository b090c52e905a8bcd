"""InsightFace's .bin: a pickle of encoded images and flags, read without running anything."""

import io
import pickle
import struct
from functools import cache, partial
from pathlib import Path
from typing import Any

from facewright.errors import UserError

MAX_BYTES = 4 << 30
_READS, _BYTES_PER_READ = 4_000_000, 64
_ARRAYS = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
_BYTES = ("encode", "bytes", "bytearray")
# Hashing a tuple that holds another twice, many levels deep, would never end.
_HASHING = pickle.DICT + pickle.EMPTY_DICT + pickle.EMPTY_SET + pickle.FROZENSET
_DAMAGE = (
    *(pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError),
    *(MemoryError, OverflowError, RecursionError, struct.error),
)


class _Inert:
    """Stands for a NumPy array, scalar or type, and only keeps the bytes that it is given."""

    def __init__(self, *parts: object) -> None:
        self.__setstate__(parts)

    def __setstate__(self, parts: tuple[object, ...]) -> None:
        self.data = next((part for part in reversed(parts) if isinstance(part, bytes)), b"")
        self.shape = next((part for part in parts if isinstance(part, tuple)), ())


class _Metered(io.BytesIO):
    """Allows few reads for its size, as a byte of a pickle can make an object of a hundred."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._reads_left = _READS + len(data) // _BYTES_PER_READ

    def read(self, size: int | None = -1) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise pickle.UnpicklingError("it holds far more objects than images would need")
        return super().read(size)


def _refuse_container(_: object) -> None:
    raise pickle.UnpicklingError("it holds a dict or a set")


# The C unpickler would allocate whatever size of memo a file asks for.
class _Reader(pickle._Unpickler):
    """Copies no bytes, however often a file refers to them, and believes no stated length."""

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]],
        pickle.FRAME[0]: lambda reader: reader.read(8),  # or its contents would escape the meter
        **dict.fromkeys(_HASHING, _refuse_container),
    }

    def __init__(self, data: bytes) -> None:
        super().__init__(_Metered(data), encoding="bytes")
        self._bytes = cache(partial(str.encode, encoding="latin-1"))

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _ARRAYS:
            return _Inert
        if module in ("_codecs", "builtins", "__builtin__") and name in _BYTES:
            # Protocol 2 writes bytes as text.
            return lambda text=b"", *_: self._bytes(text) if isinstance(text, str) else b"" + text
        raise pickle.UnpicklingError(f"it calls {f'{module}.{name}'[:80]!r}, which is never run")


def _encoded(image: object) -> bytes:
    if isinstance(image, _Inert) and len(image.shape) <= 2:
        return image.data
    if isinstance(image, bytes):
        return image
    raise TypeError("an image is not an encoded file")


def _flags(flags: Any, most: int) -> list[bool]:
    (count,) = flags.shape if isinstance(flags, _Inert) else (len(flags),)
    if count > most:
        raise ValueError(f"it has {count:,} flags for {most:,} images")
    if isinstance(flags, _Inert):
        width = len(flags.data) // max(count, 1)
        return [
            any(flags.data[at * width : (at + 1) * width]) for at in range(count if width else 0)
        ]
    values = [any(flag.data) if isinstance(flag, _Inert) else flag for flag in flags]
    if any(value not in (0, 1) for value in values):
        raise ValueError("a flag is neither true nor false")
    return [bool(value) for value in values]


def read_bin(file: Path) -> tuple[list[bytes], list[bool]]:
    """Give the encoded images, two a pair, and whether each pair shows one person."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise UserError(f"{file}: is over {MAX_BYTES >> 30} GB. Split it into smaller sets.")
        listed, flags = _Reader(file.read_bytes()).load()
        images = list(map(_encoded, listed))
        same = _flags(flags, len(images))
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Give an InsightFace .bin file.") from error
    except _DAMAGE as error:
        raise UserError(
            f"{file}: is not an InsightFace .bin, or is cut short ({str(error)[:160]}). "
            "Give a pickle of only (encoded images, same-person flags)."
        ) from None
    if not same or len(images) != 2 * len(same):
        raise UserError(
            f"{file}: has {len(images):,} images and {len(same):,} flags. "
            "Give two images for each flag."
        )
    return images, same
