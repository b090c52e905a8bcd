"""InsightFace's .bin: a pickle of encoded images and flags, read without running anything."""

import io
import pickle
import struct
from pathlib import Path
from typing import Any

from facewright.errors import UserError

MAX_BYTES = 4 << 30
_DAMAGE = (
    *(pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError, AttributeError),
    *(MemoryError, OverflowError, RecursionError, struct.error),
)


class _Inert:
    """Stands for a NumPy array, scalar or type, and only keeps the bytes that it is given."""

    def __init__(self, *parts: object) -> None:
        self.__setstate__(parts)

    def __setstate__(self, parts: tuple[object, ...]) -> None:
        found = [part for part in parts if isinstance(part, bytes | bytearray)]
        self.data = bytes(found[-1]) if found else b""
        self.shape = next((part for part in parts if isinstance(part, tuple)), ())


def _latin(text: str | bytes = b"", *_: object) -> bytes:
    """Stand for `bytes` and its kin, through which protocol 2 writes bytes as text."""
    return text.encode("latin-1") if isinstance(text, str) else b"" + text


# The C unpickler would allocate whatever size of memo a file asks for.
class _Reader(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        arrays = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
        if module.partition(".")[0] == "numpy" and name in arrays:
            return _Inert
        if module in ("_codecs", "builtins", "__builtin__") and name in _BYTES:
            return _latin
        raise pickle.UnpicklingError(f"it calls {f'{module}.{name}'[:80]!r}, which is never run")


_BYTES = ("encode", "bytes", "bytearray")


def _encoded(image: object) -> bytes:
    if isinstance(image, _Inert) and len(image.shape) <= 2:
        return image.data
    if isinstance(image, bytes | bytearray):
        return bytes(image)
    raise TypeError("an image is not an encoded file")


def _flags(flags: Any) -> list[bool]:
    if isinstance(flags, _Inert):
        (count,) = flags.shape
        width = len(flags.data) // max(count, 1)
        return [any(flags.data[at : at + width]) for at in range(0, len(flags.data), width)]
    values = [any(flag.data) if isinstance(flag, _Inert) else flag for flag in flags]
    if any(value not in (0, 1) for value in values):
        raise ValueError("a flag is neither true nor false")
    return [bool(value) for value in values]


def read_bin(file: Path) -> tuple[list[bytes], list[bool]]:
    """Give the encoded images, two a pair, and whether each pair shows one person."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise UserError(f"{file}: is over {MAX_BYTES >> 30} GB. Split it into smaller sets.")
        listed, flags = _Reader(io.BytesIO(file.read_bytes()), encoding="bytes").load()
        images, same = list(map(_encoded, listed)), _flags(flags)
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
