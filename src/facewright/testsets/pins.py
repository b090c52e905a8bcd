"""Hashes a test set's content, and reads again only what has changed since the last time."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from facewright import __version__
from facewright.attributes.config import AttributesConfig
from facewright.data.tables import write_table
from facewright.errors import UserError
from facewright.sources.cache import read_cache, stamp
from facewright.sources.entries import UnreachableSourceError
from facewright.sources.folder import hash_files
from facewright.sources.locations import is_address, locate
from facewright.testsets.config import SetConfig

if TYPE_CHECKING:
    from facewright.testsets.listed import ListedSet

_KIND = "test set stamps"
_OF_PHOTOS = ["path", "label", "sha256", "reason", "box", "landmarks"]


def _stamps(files: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for file in files:
        try:
            digest.update(f"{stamp(os.stat(file))};".encode())
        except OSError:
            digest.update(b";")
    return digest.hexdigest()


def _require_places(config: SetConfig, start: Path) -> list[Path]:
    """Give the paths of lists, images and sheets. A source says for itself what it lacks."""
    paths = config.places[bool(config.fruits) :]
    for address in filter(is_address, paths):
        raise UserError(f"{address}: only a `fruits` source can be remote. Give a local copy.")
    places = [Path(locate(path, start)) for path in paths]
    for place in (place for place in places if not os.access(place, os.R_OK)):
        problem = f"{place}: no such file or folder, or not readable"
        raise UnreachableSourceError(problem, "Restore it, or correct its path under test_sets.")
    return places


def _watched(listed: "ListedSet", places: Sequence[Path]) -> list[str]:
    """Name the lists and the photos, and their folders, whose dates show that a file is new."""
    from facewright.evaluation.benchmark_faces import BenchmarkFaces

    assert isinstance(listed.photos, BenchmarkFaces)
    root = listed.photos.root
    files = [*map(str, getattr(listed.protocol, "files", ()))]
    files += (os.path.join(root, path) for path in listed.photos.paths())
    nearest = set(map(Path, set(map(os.path.dirname, files))))
    above = nearest.union(*(folder.parents for folder in nearest))
    folders = (folder for folder in above if any(map(folder.is_relative_to, places)))
    return [*files, *sorted(map(str, folders))]


def _content_hash(listed: "ListedSet", cache: Path) -> str:
    """Hash the comparisons, the photos' bytes, and where in them the faces are said to be."""
    from facewright.evaluation.benchmark_faces import BenchmarkFaces
    from facewright.evaluation.result import fingerprint
    from facewright.testsets.protocols import taken_apart

    (arrays, facts), photos = taken_apart(listed.protocol), listed.photos
    parts = list(arrays.values())
    if isinstance(photos, BenchmarkFaces):
        photos.require_photos()
        paths = photos.paths()
        hashes = hash_files(photos.root, paths, cache / "hashes.parquet")[0] if paths else []
        facts |= {"names": listed.names.to_pylist(), "hashes": hashes, "aligned": photos.aligned}
        parts += (places for places in (photos.landmarks, photos.boxes_xyxy) if places is not None)
    else:
        facts["listing"] = photos.select(_OF_PHOTOS).to_pydict()
    return "content-" + fingerprint(np.frombuffer(json.dumps(facts).encode(), np.uint8), *parts)


@dataclass(frozen=True)
class SetPlace:
    """A set's settings, and what else it takes to read it."""

    config: SetConfig
    start: Path
    """Where relative paths begin."""
    attributes: AttributesConfig
    cache: Path
    """A folder for this set alone."""

    @property
    def listing_cache(self) -> Path:
        """The hashes of a source's photos."""
        return self.cache / "listing.parquet"

    def content(self) -> str:
        """Check the set and give its hash. An unchanged benchmark costs one `stat` a file."""
        config, file = self.config, self.cache / "stamps.parquet"
        places = _require_places(config, self.start)
        key = [__version__, config.kind, config.aligned, *map(str, places)]
        if not config.fruits and (known := read_cache(file, _KIND)):
            table, facts = known
            if facts["key"] == key and _stamps(table["file"].to_pylist()) == facts["stamps"]:
                return str(facts["content"])
        from facewright.testsets.listed import list_set  # loads OpenCV, SciPy and ONNX Runtime

        listed = list_set(config, self.start, self.attributes, self.listing_cache)
        if config.fruits:
            return _content_hash(listed, self.cache)
        watched = _watched(listed, places)
        # Stamped before they are hashed, so that a photo written in between is noticed next time.
        stamps, content = _stamps(watched), _content_hash(listed, self.cache)
        table = pa.table({"file": watched})
        write_table(file, table, _KIND, 1, key=key, stamps=stamps, content=content)
        return content
