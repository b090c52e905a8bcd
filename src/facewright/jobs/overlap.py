"""What a one-shot command needs in order to compare training people with test people."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath

import numpy as np

from facewright.attributes.config import AttributesConfig
from facewright.data.faceset import FaceSet
from facewright.evaluation.ijb_lists import holds_ijb
from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.models.packs import Pack
from facewright.sources.listing import list_source
from facewright.sources.locations import Location, is_address, locate
from facewright.testsets.config import SetConfig
from facewright.testsets.listed import ListedSet, list_set
from facewright.testsets.prepared import prepare_people, spread_sample
from facewright.testsets.remaining import FACES_PER_PERSON


@contextmanager
def training_sample(
    trained_on: FaceSet | Location | None, pack: Pack, workers: int | None
) -> Iterator[FaceSet | None]:
    """Yield faces as they are, or a few of each label of a source."""
    if trained_on is None or isinstance(trained_on, FaceSet):
        yield trained_on
        return
    source = locate(trained_on, Path())
    listing = list_source(source)
    listing = listing.filter(listing["reason"].is_null())
    labels = listing["label"].combine_chunks().dictionary_encode()
    if len(labels.dictionary) > 1:  # or ingest has to find the people among all the photos
        people = np.asarray(labels.indices, np.int64)
        listing = listing.filter(spread_sample(people, FACES_PER_PERSON))
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "faces")
        yield ingest_photos(source, listing, out, pack, IngestConfig(), b"", workers)


def list_test_sets(places: Sequence[Location]) -> list[tuple[str, ListedSet]]:
    """Read each .bin, IJB folder or labelled source, and name it after its file or folder."""
    sets = []
    for place in map(str, places):
        local = None if is_address(place) else Path(locate(place, Path()))
        if place.lower().endswith(".bin"):
            config = SetConfig(pairs=place)
        else:
            config = SetConfig(ijb=place) if local and holds_ijb(local) else SetConfig(fruits=place)
        name = PurePath(local.resolve() if local else place).stem
        sets.append((name, list_set(config, Path(), AttributesConfig())))
    return sets


@contextmanager
def people_of(
    sets: Sequence[tuple[str, ListedSet]], pack: Pack, workers: int | None
) -> Iterator[list[FaceSet]]:
    """Yield a few faces of each person of each set, from a folder that is then removed."""
    with tempfile.TemporaryDirectory() as scratch:
        yield [
            prepare_people(name, listed, pack, Path(scratch, str(at)), workers)
            for at, (name, listed) in enumerate(sets)
        ]
