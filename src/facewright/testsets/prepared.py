"""A test set's crops and comparisons, stored once for every model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from facewright.arrays import BoolArray, IntArray
from facewright.data.faceset import FaceSet, write_faceset
from facewright.data.ids import identity_id
from facewright.files import atomic
from facewright.models.packs import Pack
from facewright.testsets.listed import ListedSet, Protocol
from facewright.testsets.protocols import load_protocol, save_protocol

FACES = "faces"
_PROTOCOL = "protocol.parquet"
_FACES_PER_PERSON = 10


def spread_sample(people: IntArray, most: int) -> BoolArray:
    """Choose up to `most` faces of each person, evenly: a video's frames lie together."""
    order = np.argsort(people, kind="stable")
    _, starts, sizes = np.unique(people[order], return_index=True, return_counts=True)
    place, size = np.arange(len(people)) - starts.repeat(sizes), sizes.repeat(sizes)
    chosen = np.empty(len(people), np.bool_)
    chosen[order] = place * most % size < most
    return chosen


@dataclass(frozen=True, eq=False)
class PreparedSet:
    """A folder that `prepare` wrote. Its manifest has a row for each listed face, in order."""

    folder: Path

    @cached_property
    def faces(self) -> FaceSet:
        """The faces that were found."""
        return FaceSet.open(self.folder / FACES)

    @cached_property
    def protocol(self) -> Protocol:
        """The comparisons to make."""
        return load_protocol(self.folder / _PROTOCOL)

    @property
    def people(self) -> FaceSet:
        """A few faces of each person, which are enough to recognise them in training data."""
        return self.faces.select(np.asarray(self.faces.column("sampled"), np.bool_))


def _store(
    name: str, listed: ListedSet, whole: bool, pack: Pack, out: Path, workers: int | None
) -> FaceSet:
    sampled = spread_sample(listed.people, _FACES_PER_PERSON)
    _, first, person = np.unique(listed.people, return_index=True, return_inverse=True)
    labels = [f"{own} (test set {name})" for own in listed.names.take(first).to_pylist()]
    # No salt, so that a stored set does not depend on its workspace. The labels lie beside the ids.
    ids, names = np.array([identity_id(b"", label) for label in labels]), pa.array(labels)
    rows = np.flatnonzero(sampled | whole)

    def batches() -> Iterator[pa.Table]:
        done = 0
        for found in listed.crops(rows, pack, workers):
            some = rows[done : (done := done + len(found))]
            who = {"identity_id": ids[person[some]], "label": names.take(person[some])}
            cut = {column: found[column] for column in ("score", "reason", "crop")}
            yield pa.table({"face_id": some, **who, "sampled": sampled[some], **cut})

    return write_faceset(out, batches(), shards=1)


def prepare(
    name: str, listed: ListedSet, pack: Pack, out: Path, workers: int | None = None
) -> PreparedSet:
    """Find every face with the pack's detector, and write the new folder `out`."""
    with atomic(out) as folder:
        _store(name, listed, True, pack, folder / FACES, workers)
        save_protocol(folder / _PROTOCOL, listed.protocol)
    return PreparedSet(out)


def prepare_people(
    name: str, listed: ListedSet, pack: Pack, out: Path, workers: int | None = None
) -> FaceSet:
    """Store only what would be `prepare(...).people`."""
    return _store(name, listed, False, pack, out, workers)
