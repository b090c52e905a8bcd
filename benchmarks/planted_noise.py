"""Cleans LFW with planted label noise, and scores the result against the truth.

    python benchmarks/planted_noise.py LFW_IMAGES --cache DIR

People with 8 or more photos are the labels. They are dealt into two halves: the defaults were
chosen on `--people tuning`, and are reported on `--people scoring`. The photos are ingested and
embedded once, into the cache, and every seed reuses them.
"""

import argparse
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from facewright.arrays import Embeddings, IntArray
from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.duplicates import Photos, drop_final_copies
from facewright.data.faceset import FaceSet
from facewright.demo.planting import Kind, plant
from facewright.files import atomic
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.photos import ingest_photos
from facewright.models.packs import find_pack
from facewright.sources.folder import list_files
from facewright.sources.listing import list_source

COPY_SUFFIX = ".copy.jpg"
HALVES = {"tuning": np.s_[::2], "scoring": np.s_[1::2], "all": np.s_[:]}


@dataclass(frozen=True)
class Pool:
    """Every photo, and a re-encoded copy of some, embedded."""

    faces: FaceSet
    embeddings: Embeddings
    people: IntArray
    originals: IntArray
    copy_of: IntArray
    """The row of each original's re-encoded copy, or -1."""


def build_cache(images: Path, cache: Path, workers: int | None) -> None:
    rng, pack = np.random.default_rng(0), find_pack("offline")
    with atomic(cache) as partial:
        source = partial / "source"
        for path in list_files(images):
            (source / path).parent.mkdir(parents=True, exist_ok=True)
            (source / path).symlink_to((images / path).resolve())
            if rng.random() < 0.1:
                with Image.open(images / path) as photo:
                    side = int(photo.width * rng.uniform(0.6, 1))
                    quality = int(rng.integers(40, 91))
                    photo.resize((side, side)).save(source / (path + COPY_SUFFIX), quality=quality)
        # LFW's label is the person in the middle, who is not always the largest.
        config = IngestConfig(choose="central")
        listing = list_source(source)
        faces = ingest_photos(source, listing, partial / "faces", pack, config, b"bench", workers)
        np.save(partial / "embeddings.npy", embed_faces(faces, pack.recogniser, workers))


def load_pool(cache: Path) -> Pool:
    faces = FaceSet.open(cache / "faces")
    paths = faces.column("path").to_pylist()
    rows = {path: row for row, path in enumerate(paths)}
    return Pool(
        faces,
        np.load(cache / "embeddings.npy"),
        people=np.unique(faces.column("label").to_pylist(), return_inverse=True)[1],
        originals=np.flatnonzero([not path.endswith(COPY_SUFFIX) for path in paths]),
        copy_of=np.array([rows.get(path + COPY_SUFFIX, -1) for path in paths]),
    )


def run(pool: Pool, half: str, noise: float, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    owners = pool.people[pool.originals]
    photos_of = np.bincount(owners)
    labelled = np.flatnonzero(photos_of >= 8)[HALVES[half]]
    members = pool.originals[np.isin(owners, labelled)]
    strangers = pool.originals[np.isin(owners, np.flatnonzero(photos_of < 8)[HALVES[half]])]
    # A fifth of the noise is moved photos, which leave the good ones; the rest is added.
    moved = round(noise * len(members) / (5 - 4 * noise))
    planting = plant(
        pool.people,
        members,
        rng.choice(strangers, 4 * moved, replace=False),
        moved=moved,
        splits=len(labelled) // 10,
        copies=len(members) // 25,
        rng=rng,
        copyable=pool.copy_of >= 0,
    )
    reencoded = planting.kinds == Kind.REENCODED_COPY
    rows = np.where(reencoded, pool.copy_of[planting.photos], planting.photos)
    embeddings = pool.embeddings[rows]
    photos = Photos(np.arange(len(rows)), pool.faces.select(rows).crops)

    started, config = time.process_time(), CleanConfig()
    decisions, calibration = clean_embeddings(embeddings, planting.labels, config, photos=photos)
    decisions = drop_final_copies(embeddings, photos, decisions, config)
    seconds = time.process_time() - started

    duplicates = np.flatnonzero(decisions.reasons == Reason.DUPLICATE)
    mistaken = planting.photos[duplicates] != planting.photos[decisions.compared_with[duplicates]]
    return {
        "noise": noise,
        "seed": seed,
        "faces": len(rows),
        **planting.score(decisions.identities, decisions.kept).to_json(),
        "distinct_taken_for_copies": int(mistaken.sum()),
        "reasons": decisions.counts(),
        "thresholds": calibration.metrics(),
        "cpu_seconds": round(seconds, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="LFW, as a folder per person")
    parser.add_argument("--cache", type=Path, required=True, help="made on the first run")
    parser.add_argument("--people", choices=HALVES, default="scoring")
    parser.add_argument("--noise", type=float, nargs="+", default=[0, 0.2, 0.5])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    if not arguments.cache.exists():
        build_cache(arguments.images, arguments.cache, arguments.workers)
    pool = load_pool(arguments.cache)
    for noise in arguments.noise:
        for seed in range(arguments.seeds):
            print(json.dumps(run(pool, arguments.people, noise, seed)), flush=True)


if __name__ == "__main__":
    main()
