"""A recorded audit's figures in words, for the report and the datasheet."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from facewright.privacy.config import LOOKS

_COLUMNS = {
    "released": "Released",
    "blanked": "Blanked",
    "blur": "Blurred",
    "pixelate": "Pixelated",
    "original": "Originals",
}
_TITLES = {
    "reidentification": "Pairs with the person's other original photos that match (TAR)",
    "rank1": "The nearest original, its own aside, is of the same person",
    "own_photo": "Matches the photo that it was made from",
    "impersonation": "Looks like another real person",
    "verification": "Verification accuracy among themselves",
    "top1": "Retrieval among themselves, of up to 50 people: first",
    "top5": "Within the first 5",
    "top10": "Within the first 10",
    "frechet": "Fréchet distance from the originals, with this judge as feature model",
    "filled": "Filled with grey by the check, and left out of every other figure",
    "pack_detection": "Found by the pack's detector",
    "hog_detection": "Found by dlib's HOG detector",
    "landmark_shift": "Shift of five landmarks, in distances between the eyes",
    "flicker": "Flicker in grey levels, on clips made by moving still faces",
    "continuity": "Steps of those clips in which the face is found and stays one person",
}
_NUMBERS = {"frechet": "{:.2f}", "landmark_shift": "{:.3f}", "flicker": "{:.2f}"}


class Table(NamedTuple):
    """The first row is the header."""

    title: str
    note: str
    rows: list[list[str]]


def _written(name: str, value: float) -> str:
    return _NUMBERS.get(name, "{:.1%}").format(value)


def _rows(source: str, found: Mapping[str, Any]) -> list[list[str]]:
    def cell(version: str, name: str) -> str:
        if (key := f"{source}/{version}/{name}") not in found:
            return ""
        ends = " to ".join(_written(name, end) for end in found["intervals"].get(key, ()))
        return _written(name, found[key]) + (f" ({ends})" if ends else "")

    rows = [["", "Limit", *_COLUMNS.values()]]
    for name, title in _TITLES.items():
        limit = found["limits"].get(f"{source}/released/{name}")
        if any(cells := [cell(version, name) for version in _COLUMNS]):
            rows.append([title, "" if limit is None else _written(name, limit), *cells])
    return rows


def audit_tables(found: Mapping[str, Any]) -> Iterator[Table]:
    """Lay out an audit's metrics and details, given as one mapping."""
    for name, hearing in found["hearings"].items():
        group = "people unseen in training" if hearing["unseen"] else "everybody"
        note = (
            "This judge is {about}. It saw {faces:,} faces of {people:,} people. A match is at a "
            "false accept rate of {false_accept_rate:.1g}; rank-1 by chance is {rank1_chance:.1%}."
        )
        yield Table(
            f"The judge {hearing['judge']}, on {group}", note.format(**hearing), _rows(name, found)
        )
    yield Table("Detection and motion", "", _rows(LOOKS, found))
    prefix = "known_pairs/"
    if curve := [
        [k.removeprefix(prefix), f"{found[k]:.1%}"] for k in found if k.startswith(prefix)
    ]:
        note = "The unseen people, by the guide, after a linear map is fitted to others' pairs."
        yield Table("Undoing the rotation", note, [["Known pairs", "Re-identified"], *curve])
