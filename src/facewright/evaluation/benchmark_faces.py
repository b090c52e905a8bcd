"""The faces that a benchmark lists, and their vectors."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from facewright.arrays import FloatArray, IntArray
from facewright.errors import UserError

_MOST_MISSING = 0.01


@dataclass(frozen=True, eq=False)
class BenchmarkFaces:
    """Where each face is. With no landmarks and no box, it is the central one of its photo."""

    images: pa.Array
    """Paths from `root`, or encoded images."""
    people: IntArray
    """Each face's person, numbered from 0 by what the lists tell."""
    root: Path = Path()
    landmarks: FloatArray | None = None
    """(faces, 10): five x, y pairs."""
    boxes_xyxy: FloatArray | None = None
    """NaN where a face has none."""
    aligned: bool = False
    """Whether each image is already an aligned crop, of any size."""

    def __len__(self) -> int:
        return len(self.images)

    def paths(self) -> list[str]:
        """Name each photo once. A .bin has its own, and names none."""
        return [] if self.images.type == pa.large_binary() else self.images.unique().to_pylist()

    def require_photos(self) -> None:
        """Stop if so many photos are missing that the folder must be wrong."""
        paths = self.paths()
        missing = [path for path in paths if not os.path.isfile(os.path.join(self.root, path))]
        if len(missing) > _MOST_MISSING * len(paths):
            raise UserError(
                f"{self.root}: lacks {len(missing):,} of the {len(paths):,} listed photos, such as "
                f"{missing[0]}. Unpack all of the benchmark's images there."
            )

    def take(self, rows: IntArray) -> Self:
        """Copy some of the faces."""
        return replace(
            self,
            images=self.images.take(rows),
            people=self.people[rows],
            root=self.root.absolute(),
            landmarks=None if self.landmarks is None else self.landmarks[rows],
            boxes_xyxy=None if self.boxes_xyxy is None else self.boxes_xyxy[rows],
        )

    def chunks(self, size: int) -> Iterator[Self]:
        """Cut the faces into parts that are small to send to another process."""
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))


class Embedded(NamedTuple):
    """The vectors of consecutive faces."""

    vectors: FloatArray
    """(faces, views, dim), not normalised. A second view is the mirror image. Zero for no face."""
    detector_scores: FloatArray | None = None
    """Where the pack's detector found the faces."""
    reasons: tuple[str, ...] = ()
    """Why faces are missing, one for each that is known."""
