"""Names for folders and files that are safe on Linux, macOS and Windows alike."""

import hashlib
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# Escaping % as well keeps two labels from ever sharing an escaped form.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029<>:"/\\|?*%]|^[\s.=+\-@\']|[\s.]\Z')
_RESERVED = re.compile(
    r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?"  # devices on Windows
    r"|__macosx|thumbs\.db|desktop\.ini|\$recycle\.bin|system volume information"  # litter
    r"|(datasheet|faces|labels|attributes)\.(md|csv)",  # the export's own files
    re.IGNORECASE,
)
_LONGEST_BYTES = 200


def _percent(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())


def _escape(label: str) -> str:
    name = _UNSAFE.sub(lambda match: _percent(match[0]), label)
    return _percent(name[0]) + name[1:] if _RESERVED.fullmatch(name) else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def _with_hash(name: str, of: str) -> str:
    start = name.encode()[:_LONGEST_BYTES].decode(errors="ignore")
    return f"{start}%~{hashlib.sha256(of.encode()).hexdigest()[:12]}"


def folder_names(labels: Sequence[str]) -> list[str]:
    """Give each of some distinct labels a folder name: the label itself, wherever that is safe.

    Unsafe characters are percent-encoded. A name that is empty or too long, or that a file system
    blind to case or to Unicode forms would confuse with another, ends in a hash of its label.
    """
    names = [_escape(label) for label in labels]
    users = Counter(map(_folded, names))

    def told_apart(name: str, label: str) -> str:
        if name and users[_folded(name)] == 1 and len(name.encode()) <= _LONGEST_BYTES:
            return name
        return _with_hash(name, label)

    return list(map(told_apart, names, labels))


def file_name(wanted: str, origin: str, taken: set[str]) -> str:
    """Name a file by the same rules, and note that in `taken`, a set for each folder.

    The first to want a name gets it. Others get a hash of their `origin` before the extension.
    """
    name = _escape(wanted)
    if _folded(name) in taken or len(name.encode()) > _LONGEST_BYTES:
        stem, suffix = posixpath.splitext(name)
        return _with_hash(stem, origin) + suffix
    taken.add(_folded(name))
    return name
