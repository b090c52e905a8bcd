"""The lists of IJB-B and IJB-C, as InsightFace lays them out and as NIST does."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from facewright.arrays import BoolArray, FloatArray, IntArray
from facewright.errors import UserError
from facewright.evaluation.benchmark_faces import BenchmarkFaces
from facewright.evaluation.columns import read_columns
from facewright.evaluation.people import linked_people
from facewright.evaluation.result import fingerprint
from facewright.similarity.blocks import spans

MAX_TEMPLATE_ID = 50_000_000
_PAIRS_PER_BLOCK = 1 << 16
_FOLDERS = ("meta", "protocols", "protocol", ".")
_LISTS = {
    "name_5pts_score": r"name_5pts_score\.txt",
    "face_tid_mid": r"face_tid_mid\.txt",
    "template_pair_label": r"template_pair_label\.txt",
    "11_G1_G2_matches": r"11_[gs]1_[gs]2_matches\.csv",
    "1N_gallery_G1": r"1n_gallery_[gs]1\.csv",
    "1N_gallery_G2": r"1n_gallery_[gs]2\.csv",
    "1N_probe_mixed": r"1n_probe_mixed\.csv",
}
_INSIGHTFACE, _SEARCH = list(_LISTS)[:3], list(_LISTS)[4:]
_ID, _TEXT, _REAL = pa.int32(), pa.string(), pa.float32()
_POINTS = [f"{axis}{point}" for point in range(1, 6) for axis in "xy"]
_BOX = ["FACE_X", "FACE_Y", "FACE_WIDTH", "FACE_HEIGHT"]
_SUBJECTS = {"TEMPLATE_ID": _ID, "SUBJECT_ID": _ID}
_SIGHTINGS = _SUBJECTS | {"FILENAME": _TEXT, "SIGHTING_ID": _ID} | dict.fromkeys(_BOX, _REAL)


@dataclass(frozen=True, eq=False)
class IjbProtocol:
    """Faces, their templates and the comparisons to make. Templates are numbered from 0."""

    name: str
    """`ijbb` or `ijbc`."""
    files: list[Path]
    """The lists that were read."""
    faces: BenchmarkFaces
    detector_scores: FloatArray | None
    templates: IntArray
    """Each face's template."""
    media: IntArray
    """Each face's photo or video."""
    people: IntArray
    """Each template's person. A template may have no face."""
    pairs: NDArray[np.int32]
    """(2, pairs) templates."""
    same: BoolArray
    galleries: list[IntArray]
    """The templates of each gallery; none without the 1:N lists."""
    probes: IntArray

    @cached_property
    def data(self) -> str:
        """The fingerprint of the lists."""
        lists = self.templates, self.media, self.people, np.packbits(self.same)
        pairs = (self.pairs[:, span] for span in spans(0, len(self.same), _PAIRS_PER_BLOCK))
        return fingerprint(*lists, *pairs, *self.galleries, self.probes)


class _Listed(NamedTuple):
    """The faces as a layout lists them, with its own template ids."""

    images: pa.ChunkedArray
    root: Path
    templates: IntArray
    media: IntArray
    landmarks: FloatArray | None = None
    boxes_xyxy: FloatArray | None = None
    detector_scores: FloatArray | None = None


def _lists_under(root: Path) -> dict[str, dict[str, Path]]:
    found: dict[str, dict[str, Path]] = {}
    for file in (file for folder in _FOLDERS for file in sorted((root / folder).glob("*"))):
        for role, pattern in _LISTS.items():
            if named := re.fullmatch(f"(ijb[bc])_{pattern}", file.name.lower()):
                found.setdefault(named[1], {}).setdefault(role, file)
    return found


def holds_ijb(root: Path) -> bool:
    """Tell whether a folder has any of IJB's lists."""
    return bool(_lists_under(root))


def _find_lists(root: Path) -> tuple[str, dict[str, Path]]:
    found = _lists_under(root)
    if len(found) != 1:
        raise UserError(
            f"{root}: holds {'the lists of both IJB-B and IJB-C' if found else 'no IJB lists'}. "
            "Give the folder of one benchmark, with meta/ijbc_face_tid_mid.txt (InsightFace) or "
            "protocols/ijbc_1N_gallery_G1.csv (NIST) in it, or their like for IJB-B."
        )
    ((name, files),) = found.items()
    ours = _INSIGHTFACE if files.keys() & _INSIGHTFACE else ["11_G1_G2_matches", *_SEARCH]
    roles = dict.fromkeys([*ours, *(_SEARCH if files.keys() & _SEARCH else [])])
    for role in (role for role in roles if role not in files):
        missing = f"{name}_{role.replace('_G', '_S') if name == 'ijbb' else role}"
        beside = next(iter(files.values())).parent
        raise UserError(f"{beside}: lacks the list {missing}. Restore it from the benchmark.")
    return name, {role: files[role] for role in roles}


def _matrix(table: pa.Table, names: list[str]) -> NDArray[Any]:
    parts = [chunk.to_numpy(False) for name in names for chunk in table[name].chunks]
    return np.concatenate(parts).reshape(len(names), -1)


def _insightface_faces(root: Path, files: dict[str, Path]) -> _Listed:
    first, second = files["name_5pts_score"], files["face_tid_mid"]
    points = read_columns(first, {"name": _TEXT} | dict.fromkeys([*_POINTS, "score"], _REAL))
    members = read_columns(second, {"name": _TEXT, "template": _ID, "medium": _ID})
    if len(points) != len(members):
        raise UserError(
            f"{first}: has {len(points):,} rows, but {second.name} has {len(members):,}. "
            "They are joined by row: restore the benchmark's own files."
        )
    scores = points["score"].to_numpy()
    for row in np.flatnonzero(~(np.isfinite(scores) & (scores >= 0)))[:1]:
        raise UserError(f"{first}, row {row + 1}: the score is not a number from 0 up. Correct it.")
    templates, media = _matrix(members, ["template", "medium"]).astype(np.int64)
    landmarks = _matrix(points, _POINTS).T
    return _Listed(points["name"], root / "loose_crop", templates, media, landmarks, None, scores)


def _nist_faces(root: Path, sightings: pa.Table) -> _Listed:
    templates, media = _matrix(sightings, ["TEMPLATE_ID", "SIGHTING_ID"]).astype(np.int64)
    boxes = _matrix(sightings, _BOX).T
    boxes[:, 2:] += boxes[:, :2]
    images = root / "images" if (root / "images").is_dir() else root
    return _Listed(sightings["FILENAME"], images, templates, media, boxes_xyxy=boxes)


def _read_pairs(files: dict[str, Path]) -> tuple[NDArray[np.int32], BoolArray | None]:
    columns = {"template": _ID, "other template": _ID}
    if "template_pair_label" not in files:
        return _matrix(read_columns(files["11_G1_G2_matches"], columns), list(columns)), None
    table = read_columns(files["template_pair_label"], columns | {"1 or 0": pa.bool_()})
    return _matrix(table, list(columns)), table["1 or 0"].to_numpy()


def _numbering(root: Path, ids: list[NDArray[np.integer]]) -> NDArray[np.int32]:
    """Give a table from each template id to its place among those in use."""
    lowest, highest = min(one.min() for one in ids), max(one.max() for one in ids)
    if lowest < 0 or highest > MAX_TEMPLATE_ID:
        raise UserError(
            f"{root}: the lists name template {lowest if lowest < 0 else highest}. "
            f"Number templates from 0 to {MAX_TEMPLATE_ID:,}."
        )
    used = np.zeros(highest + 1, np.bool_)
    for one in ids:
        used[one] = True
    return np.asarray(used.cumsum(dtype=np.int32) - 1)


def _subjects(files: list[Path], tables: list[pa.Table], place: NDArray[np.int32]) -> IntArray:
    """Give each template's subject id, or -1."""
    subjects = np.full(place[-1] + 1, -1)
    for file, table in zip(files, tables, strict=True):
        ids, named = _matrix(table, list(_SUBJECTS))
        earlier = subjects[place[ids]]
        subjects[place[ids]] = named
        wrong = (subjects[place[ids]] != named) | (earlier >= 0) & (earlier != named) | (named < 0)
        for template in ids[wrong][:1]:
            raise UserError(f"{file}: template {template} has no single SUBJECT_ID. Give it one.")
    return subjects


def _people(subjects: IntArray, genuine: IntArray) -> IntArray:
    """Number the subjects. A template without one has that of its genuine pairs, or a new one."""
    linked = linked_people(len(subjects), genuine)
    inherited = -1 - np.arange(len(subjects))
    np.maximum.at(inherited, linked[subjects >= 0], subjects[subjects >= 0])
    return np.unique(np.where(subjects >= 0, subjects, inherited[linked]), return_inverse=True)[1]


def read_ijb(root: Path) -> IjbProtocol:
    """Read the lists under `root`. No image is opened."""
    name, files = _find_lists(root)
    nist = "face_tid_mid" not in files
    search_files = [files[role] for role in _SEARCH if role in files]
    search = [read_columns(file, _SIGHTINGS if nist else _SUBJECTS) for file in search_files]
    listed = (
        _nist_faces(root, pa.concat_tables(search)) if nist else _insightface_faces(root, files)
    )
    pairs, same = _read_pairs(files)
    searched = [np.unique(table["TEMPLATE_ID"].to_numpy()) for table in search]
    place = _numbering(root, [listed.templates, pairs, *searched])
    subjects = _subjects(search_files, search, place)
    for span in spans(0, pairs.shape[1], _PAIRS_PER_BLOCK):  # in place, as there are millions
        pairs[:, span] = place.take(pairs[:, span])
    if same is None:
        for unknown in np.flatnonzero(subjects < 0)[:1]:
            raise UserError(
                f"{files['11_G1_G2_matches']}: template {np.searchsorted(place, unknown)} is in no "
                "gallery or probe list, so its pairs have no label. Restore the benchmark's lists."
            )
        same = np.equal(*subjects.astype(np.int32)[pairs])
    people = _people(subjects, pairs[:, np.flatnonzero(same)].astype(np.int64))
    templates = place[listed.templates].astype(np.int64)
    *galleries, probes = [place[ids].astype(np.int64) for ids in searched] or [templates[:0]]
    images, owners = listed.images.combine_chunks(), people[templates]
    faces = BenchmarkFaces(images, owners, listed.root, listed.landmarks, listed.boxes_xyxy)
    faces_part = faces, listed.detector_scores, templates, listed.media
    return IjbProtocol(
        name, list(files.values()), *faces_part, people, pairs, same, galleries, probes
    )
