"""Scores the choice of a face in LFW's group photos, where the label names the central one.

    python benchmarks/group_photos.py LFW_IMAGES --cache DIR

LFW is ingested by its largest faces, with default settings. Then a fifth of the photos is filed
under a random wrong label, so that whatever face is picked from those is a look-alike.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from self_training import HALVES, central_faces

from facewright.arrays import BoolArray
from facewright.cleaning.config import MIN_FACES
from facewright.cleaning.group_photos import ingest_and_match
from facewright.data.faceset import FaceSet
from facewright.ingest.config import IngestConfig
from facewright.models.packs import find_pack
from facewright.sources.listing import list_source


def by_path(faces: FaceSet, column: str, listing: pa.Table) -> pa.ChunkedArray:
    return faces.column(column).take(pc.index_in(listing["path"], faces.column("path")))


def is_central(faces: FaceSet, central: FaceSet, listing: pa.Table) -> BoolArray:
    boxes, truth = (np.array(by_path(of, "box", listing).to_pylist()) for of in (faces, central))
    middles = (truth[:, :2] + truth[:, 2:]) / 2
    return np.asarray(((boxes[:, :2] < middles) & (middles < boxes[:, 2:])).all(axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="LFW, as a folder per person")
    parser.add_argument("--cache", type=Path, required=True, help="made on the first run")
    parser.add_argument("--people", choices=HALVES, default="scoring")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    images, workers, pack = arguments.images, arguments.workers, find_pack("offline")
    central, listing = central_faces(images, arguments.cache, workers), list_source(images)
    half = np.unique(listing["label"].to_pylist())[HALVES[arguments.people]]
    listing = listing.filter(pc.is_in(listing["label"], pa.array(half)))
    names, people, photos = np.unique(listing["label"].to_pylist(), False, True, True)

    with tempfile.TemporaryDirectory() as scratch:

        def ingest(name: str, listed: pa.Table, config: IngestConfig) -> FaceSet:
            started, cache = time.perf_counter(), Path(scratch, "cache")
            out = Path(scratch, name)
            faces, _ = ingest_and_match(images, listed, out, pack, config, b"", workers, cache)
            print(f"{name}: {time.perf_counter() - started:.1f} s", flush=True)
            return faces

        largest = ingest("largest faces", listing, IngestConfig(match_label=False))
        matched = ingest("matching, the rest cached", listing, IngestConfig())
        ingest("all cached", listing, IngestConfig())
        before, after = (is_central(of, central, listing) for of in (largest, matched))
        replaced = np.asarray(by_path(matched, "match_score", listing).is_valid())
        vouched_for = np.bincount(people, before)[people] >= MIN_FACES
        counts = {
            "photos": np.ones_like(before),
            "bystander_largest": ~before,
            "of_those_with_3_other_photos": ~before & vouched_for,
            "mended": ~before & after,
            "replaced_wrongly": replaced & ~after,
        }
        print(json.dumps({name: int(mask.sum()) for name, mask in counts.items()}))

        rng = np.random.default_rng(0)
        strangers = rng.choice(np.flatnonzero(photos >= 8), len(people))
        misfiled = (rng.random(len(people)) < 0.2) & (strangers != people)
        labels = pa.array(names[np.where(misfiled, strangers, people)])
        wrong = listing.set_column(listing.column_names.index("label"), "label", labels)
        noisy = ingest("a fifth misfiled, the rest cached", wrong, IngestConfig())
        picked = misfiled & np.asarray(by_path(noisy, "match_score", listing).is_valid())
        print(json.dumps({"misfiled": int(misfiled.sum()), "look_alikes": int(picked.sum())}))


if __name__ == "__main__":
    main()
