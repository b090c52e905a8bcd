"""A test set as its own files give it, behind one type for every protocol."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from facewright.arrays import IntArray
from facewright.attributes.config import AttributesConfig
from facewright.evaluation.benchmark_faces import BenchmarkFaces
from facewright.evaluation.embedding import benchmark_crops
from facewright.evaluation.ijb_lists import IjbProtocol, read_ijb
from facewright.evaluation.pair_lists import PairList, read_pair_list
from facewright.evaluation.pair_photos import pair_faces
from facewright.ingest.config import IngestConfig
from facewright.ingest.extract import results_table
from facewright.ingest.find import find_faces
from facewright.models.packs import Pack
from facewright.sources.config import MAIN
from facewright.sources.listing import list_source
from facewright.sources.locations import Location, locate
from facewright.testsets.config import SetConfig
from facewright.testsets.labelled import LabelledSet, read_set

Protocol = PairList | IjbProtocol | LabelledSet
_CROPS_PER_BATCH = 1024


@dataclass(frozen=True, eq=False)
class ListedSet:
    """The comparisons to make, and the means to cut out the faces. No model has run yet."""

    protocol: Protocol
    people: IntArray
    """Each face's person."""
    names: pa.Array
    """For each face, its label or else its photo. A person goes by the first of theirs."""
    crops: Callable[[IntArray, Pack, int | None], Iterator[pa.Table]]
    """Given rows, a pack and a number of workers, yields their `crop`, `score` and `reason`."""
    photos: BenchmarkFaces | pa.Table
    """Where the faces are: in a benchmark's folder, or in the listing of a source."""


def _cut(
    faces: BenchmarkFaces, rows: IntArray, pack: Pack, workers: int | None
) -> Iterator[pa.Table]:
    found = benchmark_crops(faces.take(rows), pack, workers)
    while some := list(islice(found, _CROPS_PER_BATCH)):
        yield results_table(some)


def of_benchmark(protocol: PairList | IjbProtocol, faces: BenchmarkFaces) -> ListedSet:
    """Wrap a pair list or IJB."""
    names = pa.array(protocol.photos) if isinstance(protocol, PairList) else faces.images
    return ListedSet(protocol, faces.people, names, partial(_cut, faces), faces)


def list_labelled(
    source: Location, attributes: AttributesConfig, ingest: IngestConfig, cache: Path | None = None
) -> ListedSet:
    """List a source for FRUITS. `cache` is a file that saves hashing its photos again."""
    listing = list_source(source, cache)
    labelled = read_set(source, listing, attributes)
    listing = listing.take(labelled.rows)

    def cut(rows: IntArray, pack: Pack, workers: int | None) -> Iterator[pa.Table]:
        return find_faces({MAIN: source}, listing.take(rows), pack, ingest, workers, None)

    people = np.unique(labelled.identities, return_inverse=True)[1]
    return ListedSet(labelled, people, listing["label"].combine_chunks(), cut, listing)


def list_set(
    config: SetConfig, start: Path, attributes: AttributesConfig, cache: Path | None = None
) -> ListedSet:
    """Read and check a set whose paths begin at `start`. `attributes` says how sheets are read."""
    place, *others = (locate(path, start) for path in config.places)
    if config.fruits:
        own = attributes.model_copy(update={"sheets": list(map(str, others))})
        ingest = IngestConfig(choose="central", aligned=config.aligned)
        return list_labelled(place, own, ingest, cache)
    if config.ijb:
        protocol = read_ijb(Path(place))
        return of_benchmark(protocol, protocol.faces)
    pairs, images = read_pair_list(Path(place)), Path(others[0]) if others else None
    return of_benchmark(pairs, pair_faces(pairs, images, config.aligned))
