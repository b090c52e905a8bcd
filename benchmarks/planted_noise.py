"""Cleans LFW with planted label noise, beside other methods, and scores all against the truth.

    pip install --no-deps --target /tmp/peers cleanlab termcolor
    PYTHONPATH=/tmp/peers python benchmarks/planted_noise.py LFW_IMAGES --cache DIR

People with 8 or more photos are the labels. They are dealt into two halves: our defaults were
chosen on the tuning half, the peers' settings are chosen there for each level of noise, and all are
scored on the other. The photos are ingested and embedded once, into the cache.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cleaning_methods import HEADER, METHODS, Noisy, row_of, tuned
from PIL import Image

from facewright.arrays import Embeddings, IntArray
from facewright.cleaning.duplicates import Photos
from facewright.data.faceset import FaceSet
from facewright.demo.planting import Kind, plant
from facewright.files import atomic
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.photos import ingest_photos
from facewright.models.packs import Pack, find_pack
from facewright.sources.folder import list_files
from facewright.sources.listing import list_source

COPY_SUFFIX = ".copy.jpg"
HALVES = {"tuning": np.s_[::2], "scoring": np.s_[1::2]}


@dataclass(frozen=True)
class Pool:
    """Every photo, and a re-encoded copy of some, embedded."""

    faces: FaceSet
    embeddings: Embeddings
    people: IntArray
    originals: IntArray
    copy_of: IntArray
    """The row of each original's re-encoded copy, or -1."""


def build_cache(images: Path, cache: Path, pack: Pack, workers: int | None) -> None:
    rng = np.random.default_rng(0)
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


def pool_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("images", type=Path, help="LFW, as a folder per person")
    parser.add_argument("--cache", type=Path, required=True, help="made on first use; one per pack")
    parser.add_argument("--models", default="offline")
    parser.add_argument("--workers", type=int)
    return parser


def open_pool(arguments: argparse.Namespace) -> tuple[Pool, Pack]:
    pack = find_pack(arguments.models)
    if not arguments.cache.exists():
        build_cache(arguments.images, arguments.cache, pack, arguments.workers)
    return load_pool(arguments.cache), pack


def half_of(pool: Pool, half: str) -> tuple[IntArray, IntArray]:
    """Give the photos of that half's labelled people, and those of its outsiders."""
    owners = pool.people[pool.originals]
    many = np.bincount(owners) >= 8
    members, strangers = (np.isin(owners, np.flatnonzero(of)[HALVES[half]]) for of in (many, ~many))
    return pool.originals[members], pool.originals[strangers]


def noisy_lfw(pool: Pool, half: str, noise: float, seed: int) -> Noisy:
    rng = np.random.default_rng(seed)
    members, strangers = half_of(pool, half)
    # A fifth of the noise is moved photos, which leave the good ones; the rest is added.
    moved = round(noise * len(members) / (5 - 4 * noise))
    planting = plant(
        pool.people,
        members,
        rng.choice(strangers, 4 * moved, replace=False),
        moved=moved,
        splits=len(np.unique(pool.people[members])) // 10,
        copies=len(members) // 25,
        rng=rng,
        copyable=pool.copy_of >= 0,
    )
    reencoded = planting.kinds == Kind.REENCODED_COPY
    rows = np.where(reencoded, pool.copy_of[planting.photos], planting.photos)
    photos = Photos(np.arange(len(rows)), pool.faces.select(rows).crops)
    return Noisy(pool.embeddings[rows], planting, photos)


def main() -> None:
    parser = pool_parser(__doc__)
    parser.add_argument("--people", choices=HALVES, default="scoring")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.2, 0.5])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    pool, _ = open_pool(arguments)
    print(HEADER)
    for noise in arguments.noise:
        tuning = noisy_lfw(pool, "tuning", noise, seed=0)
        sets = [noisy_lfw(pool, arguments.people, noise, seed) for seed in range(arguments.seeds)]
        for name in arguments.methods:
            method = METHODS[name]
            settings = tuned(method, tuning)
            outcomes = [method.clean(noisy, **settings) for noisy in sets]
            chosen = "".join(f", {key} {value:g}" for key, value in settings.items())
            print(row_of(name + chosen, noise, sets, outcomes), flush=True)


if __name__ == "__main__":
    main()
