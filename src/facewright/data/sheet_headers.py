"""Tells a table's titles, header and data apart."""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

PATH_NAMES = (
    *("path", "file_path", "image_path", "img_path", "photo_path", "relative_path", "file"),
    *("file_name", "image", "image_name", "image_file", "image_id", "img", "photo", "picture"),
)
LABEL_NAMES = (
    *("label", "identity", "identity_id", "class_id", "subject_id", "person_id", "person"),
    *("subject", "class", "folder", "person_name", "name", "id"),
)
"""What people call the column of photos and the column of identities, the surest first."""

FILE_NAME = r"(?i)\.(jpe?g|jfif|png|webp|bmp|tiff?|p[gp]m|hei[cf])$"
_VALUE = re.compile(rf"{FILE_NAME}|^[-+]?\d[-+\d.,:/ e]*$|[/\\].*\d")
_PHOTO_WORD = re.compile(r"path|file|ima?g|photo|pic|name")
_MOST_TITLES = 30


def plain(name: str) -> str:
    """Reduce a name to what is left without letter case, spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


_KEY_NAMES = frozenset(map(plain, PATH_NAMES + LABEL_NAMES))


class Layout(NamedTuple):
    header: list[str] | None
    start: int
    """The first row of data."""
    shifted: bool = False
    """Whether the header seems to be CelebA's with a name too many, which lands on the photos."""


def _reach(row: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _has_photo(row: list[str]) -> bool:
    return any(re.search(FILE_NAME, cell) for cell in row)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """A row is data if one of its cells is like those under it."""
    for place, cell in enumerate(row):
        column = [other[place] for other in below if len(other) > place and other != row]
        if _VALUE.search(cell) and (not column or any(map(_VALUE.search, column))):
            return True
        if cell and _shape(cell) in map(_shape, column):
            return True
    return False


def _has_data(row: list[str], below: list[list[str]], width: int) -> bool:
    if _has_photo(row):
        return True
    # A title with a comma and a year in it is no row of a list of photos.
    if 2 * sum(map(_has_photo, below)) > len(below):
        return False
    return _reach(row) >= width and _filled(row) >= min(width, 2) and _is_data(row, below)


def find_layout(rows: list[list[str]], spaced: bool) -> Layout:
    """Find the header and the data among a table's first rows, none of which is blank."""
    width = Counter(map(_reach, rows[len(rows) // 2 :])).most_common(1)[0][0]
    top = rows[:_MOST_TITLES]
    top = top[: next((at for at, row in enumerate(top) if _has_photo(row)), len(top))]

    def under_count(at: int) -> bool:
        return at > 0 and rows[at - 1][0].isdigit() and _reach(rows[at - 1]) == 1

    def fits(at: int) -> bool:
        row = rows[at]
        if under_count(at):
            return True  # CelebA: a count, then the attributes
        if spaced and _reach(row) > width:
            return False
        return _filled(row) >= min(width, 2) and _reach(row) >= width - (width > 3)

    def amid_data(at: int) -> bool:
        """Somebody may be called Id or Name."""
        return at > 0 and all(_has_data(rows[n], rows[at + 1 :], width) for n in (at - 1, at))

    keys = [sum(plain(cell.lstrip("#")) in _KEY_NAMES for cell in row) for row in top]
    named = [
        at
        for at, row in enumerate(top)
        if keys[at] and (fits(at) or (not spaced and _filled(row) > 1)) and not amid_data(at)
    ]
    if named:
        at = max(named, key=lambda at: (fits(at), keys[at], _filled(rows[at])))
    else:
        data = (at for at, row in enumerate(top) if _has_data(row, rows[at + 1 :], width))
        start = next(data, len(top) if any(map(_has_photo, rows)) else None)
        above = [at for at in range(len(top) if start is None else start) if fits(at)]
        # "Our faces, 2024" is a title, however well it fits.
        above = [
            at for at in above if _filled(rows[at]) > 2 or not any(map(_VALUE.search, rows[at]))
        ]
        if not above:
            return Layout(None, start or 0)
        at = max(above, key=lambda at: (_filled(rows[at]), -at if start is None else at))
    header, body = [rows[at][0].lstrip("# "), *rows[at][1:]], rows[at + 1 :]
    # CelebA and R give the first column no name.
    one_short = body and all(len(row) == _reach(row) == len(header) + 1 for row in body[:5])
    if one_short and not (plain(header[0]) in _KEY_NAMES and _has_photo(body[0][:1])):
        header = ["", *header]
    like_celeba = (spaced or under_count(at)) and not named and body and _has_photo(body[0][:1])
    misnamed = header[0] and not _PHOTO_WORD.search(plain(header[0]))
    shifted = like_celeba and misnamed and len(header) >= len(body[0])
    return Layout(header, at + 1, bool(shifted))
