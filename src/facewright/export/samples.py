"""The faces to export, with dense classes, read a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import IntArray
from facewright.data.faceset import FaceSet
from facewright.data.suffixes import image_suffix
from facewright.export.names import folder_names

_FACES_PER_BATCH = 2048


@dataclass(frozen=True)
class Batch:
    """Some faces, row for row."""

    keys: list[str]
    crops: list[bytes]
    index: pa.Table
    """`path` within the export, `label`, `class`, and the caller's notes."""
    attributes: pa.Table


@dataclass(frozen=True)
class Samples:
    """Faces, and all that an export may say about them. The manifest gives only the face id."""

    faces: FaceSet
    labels: pa.Array
    """A label per class."""
    folders: pa.Array
    """A folder name per class."""
    classes: IntArray
    """A class per face, from 0 with no gaps."""
    notes: pa.Table
    attributes: pa.Table

    @classmethod
    def of(
        cls,
        faces: FaceSet,
        labels: pa.ChunkedArray | None = None,
        notes: pa.Table | None = None,
        attributes: pa.Table | None = None,
    ) -> Self:
        """Describe faces, row for row. With no labels, each identity goes by its opaque id."""
        for rows in (labels, notes, attributes):
            if rows is not None and len(rows) not in (0, len(faces)):
                raise ValueError(f"expected a row for each of {len(faces)} faces, got {len(rows)}")
        if labels is None:
            identities, classes = np.unique(faces.identities, return_inverse=True)
            names = pa.array([f"id{identity:016x}" for identity in identities], pa.string())
        else:
            names = pc.unique(labels).sort()
            classes = pc.index_in(labels, names).to_numpy()
        folders = pa.array(folder_names(names.to_pylist()), pa.string())
        tables = (pa.table({}) if table is None else table for table in (notes, attributes))
        return cls(faces, names, folders, classes.astype(np.int64), *tables)

    def __len__(self) -> int:
        return len(self.faces)

    @property
    def sizes(self) -> IntArray:
        """The number of faces in each class."""
        return np.bincount(self.classes)

    def batches(self, order: IntArray) -> Iterator[Batch]:
        """Read the faces at these positions."""
        ids = self.faces.column("face_id").to_numpy()
        # Taking from a column in many chunks would join them again for every batch.
        notes, attributes = self.notes.combine_chunks(), self.attributes.combine_chunks()
        for start in range(0, len(order), _FACES_PER_BATCH):
            rows = order[start : start + _FACES_PER_BATCH]
            classes, crops = self.classes[rows], self.faces.encoded(rows)
            keys = [f"{face:016x}" for face in ids[rows].tolist()]
            places = zip(self.folders.take(classes).to_pylist(), keys, crops, strict=True)
            index = {
                "path": [f"{folder}/{key}.{image_suffix(crop)}" for folder, key, crop in places],
                "label": self.labels.take(classes),
                "class": classes,
            }
            yield Batch(
                keys, crops, pa.table(index | _rows(notes, rows)), pa.table(_rows(attributes, rows))
            )


def _rows(table: pa.Table, rows: IntArray) -> dict[str, pa.ChunkedArray]:
    return {name: table[name].take(rows) for name in table.column_names}
