"""A stored FaceSet's manifest and attributes, streamed."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from facewright.arrays import BoolArray, IntArray
from facewright.quality.columns import LabelTable
from facewright.quality.measures import Locate, Measure, listed, repeats, share
from facewright.quality.people import People
from facewright.quality.streams import chunks, gather, hashed, mask

_FLOATS = pa.list_(pa.float32())
_SCHEMA = {
    "face_id": pa.int64(),
    "identity_id": pa.int64(),
    "path": pa.string(),
    "label": pa.string(),
    "sha256": pa.string(),
    "box": _FLOATS,
    "landmarks": _FLOATS,
    "score": pa.float32(),
    "reason": pa.string(),
}


def manifest_rows(rows: IntArray) -> str:
    return f"manifest {listed('row', rows)}"


def _face_keys(hashes: pa.Array, boxes: pa.Array) -> IntArray:
    """Tell apart the faces of a group photo that is filed under several of its people."""
    corners = np.asarray(boxes.flatten())
    places = np.bincount(np.asarray(boxes.value_parent_indices()), corners, len(boxes))
    return hashed(hashes) ^ places.view(np.int64)


@dataclass(frozen=True)
class StoredFaces:
    """The folders that the stages `ingest` and `attributes` wrote."""

    faces: Path
    attributes: Path

    @property
    def manifest(self) -> Path:
        return self.faces / "manifest.parquet"

    @property
    def _labels(self) -> Path:
        return self.attributes / "faces.parquet"

    @cached_property
    def has_face(self) -> BoolArray:
        """Mark the manifest's rows that gave a face."""
        flags = (mask(reasons.is_null()) for reasons in chunks(self.manifest, "reason"))
        return gather(flags, pq.read_metadata(self.manifest).num_rows, bool)

    def schema_errors(self) -> list[str]:
        """Say which columns are missing or mistyped, and whether the two tables line up."""
        schema = pq.read_schema(self.manifest)
        types = {name: schema.field(name).type for name in schema.names}
        errors = [
            f"the manifest's {name} is {types.get(name, 'missing')}, not {kind}"
            for name, kind in _SCHEMA.items()
            if types.get(name) not in (kind, pa.large_string() if kind == pa.string() else kind)
        ]
        labels = pq.read_metadata(self._labels)
        if not errors and labels.num_columns and labels.num_rows != self.has_face.sum():
            errors.append(
                f"{labels.num_rows:,} rows of attributes for {self.has_face.sum():,} faces"
            )
        return errors

    def ids(self, column: str, rows: BoolArray) -> IntArray:
        """Read an integer column for the manifest's rows under a mask."""
        pieces = map(np.asarray, chunks(self.manifest, column, rows))
        return gather(pieces, int(rows.sum()), np.int64)

    def rows_of(self, faces: BoolArray) -> BoolArray:
        """Turn a mask on the faces into one on the manifest's rows."""
        rows = self.has_face.copy()
        rows[self.has_face] = faces
        return rows

    def repeated_photo_share(self, rows: BoolArray) -> Measure:
        """Give the share of faces with an earlier one's bytes and place in the photo."""
        count = int(rows.sum())
        columns = (chunks(self.manifest, name, rows) for name in ("sha256", "box"))
        found = repeats(gather(map(_face_keys, *columns), count, np.int64))
        return found.measure(among(rows), share(found.count, count))

    def labels(self, faces: BoolArray, people: People) -> LabelTable:
        """Give the attributes of the faces under a mask."""
        names = pq.read_schema(self._labels).names
        read = partial(chunks, self._labels, rows=faces)
        return LabelTable(names, read, among(self.rows_of(faces)), people)


def among(rows: BoolArray) -> Locate:
    """Locate positions that count only the manifest's rows under a mask."""
    return lambda positions: manifest_rows(np.flatnonzero(rows)[positions])
