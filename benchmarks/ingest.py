"""Times ingest: aligned RecordIO, adding 1% new photos, and ten times the faces.

    python benchmarks/ingest.py lfw/images --faces 200000

Every time is wall time and includes listing the source. The RecordIO files hold the photos' own
aligned crops, repeated with a distinct comment in each, and are read from the page cache.
"""

import argparse
import shutil
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from joblib.externals.loky import get_reusable_executor

from facewright.data.faceset import FaceSet
from facewright.data.recordio import RecordWriter
from facewright.files import sha256
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces, save_embeddings
from facewright.ingest.photos import ingest_photos
from facewright.models.packs import Pack, find_pack
from facewright.sources.folder import list_files
from facewright.sources.listing import list_source

Result = TypeVar("Result")
_FACES_PER_PERSON = 21  # WebFace42M's mean


def timed(work: Callable[..., Result], *arguments: object) -> tuple[float, Result]:
    get_reusable_executor().shutdown()  # every run pays for starting its workers
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def ingest(source: Path, out: Path, cache: Path, pack: Pack, workers: int | None) -> FaceSet:
    listing = list_source(source, cache / "hashes.parquet")
    return ingest_photos(source, listing, out, pack, IngestConfig(), b"bench", workers, cache)


def ingest_and_embed(
    source: Path, out: Path, cache: Path, pack: Pack, workers: int | None
) -> list[str]:
    """Give the hashes of all the files that result."""
    faces = ingest(source, out / "faces", cache, pack, workers)
    vectors = embed_faces(faces, pack.recogniser, workers, cache)
    save_embeddings(out, vectors, pack.recogniser_fingerprint)
    return [sha256(file) for file in sorted(out.rglob("*")) if file.is_file()]


def link(photos: Path, paths: list[str], source: Path) -> Path:
    for path in paths:
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).symlink_to((photos / path).resolve())
    return source


def time_photos(
    photos: Path, most: int | None, root: Path, pack: Pack, workers: int | None
) -> None:
    paths = np.random.default_rng(0).permutation(list_files(photos))[:most].tolist()
    added = max(1, round(len(paths) / 101))

    def run(source: Path, out: str, cache: str) -> tuple[float, list[str]]:
        return timed(ingest_and_embed, source, root / out, root / "caches" / cache, pack, workers)

    tenth, _ = run(link(photos, paths[: len(paths) // 10], root / "few"), "tenth", "tenth")
    source = link(photos, paths[added:], root / "source")
    first, _ = run(source, "first", "kept")
    again, hashes = run(link(photos, paths[:added], source), "again", "kept")
    fresh, expected = run(source, "fresh", "fresh")
    print(f"| Ingest and embed {len(paths) - added:,} photos | {first:.2f} | |")
    print(
        f"| Again, with {added:,} more | {again:.2f} | {again / first:.1%} of the first time; "
        f"{'the same hashes as' if hashes == expected else 'OTHER HASHES THAN'} a fresh run |"
    )
    print(f"| Afresh, {len(paths) // 10:,} photos | {tenth:.2f} | |")
    print(f"| Afresh, {len(paths):,} photos | {fresh:.2f} | {fresh / tenth:.1f} times the tenth |")


def write_records(crops: list[bytes], count: int, rec: Path) -> None:
    with RecordWriter(rec, rec.with_suffix(".idx")) as writer:
        for key in range(count):
            crop, comment = crops[key % len(crops)], struct.pack(">HHQ", 0xFFFE, 10, key)
            writer.write(key, [key // _FACES_PER_PERSON], crop[:20] + comment + crop[20:])


def time_records(
    crops: list[bytes], most: int, root: Path, pack: Pack, workers: int | None
) -> None:
    times = []
    for count in (most // 10, most):
        with tempfile.TemporaryDirectory(dir=root) as name:
            rec = Path(name, "train.rec")
            write_records(crops, count, rec)
            copy, _ = timed(shutil.copyfile, rec, rec.with_name("copy"))
            rec.with_name("copy").unlink()
            out, cache = rec.with_name("faces"), rec.with_name("cache")
            seconds, faces = timed(ingest, rec, out, cache, pack, workers)
            kept = faces.column("alignment").to_pylist().count("prealigned")
            times.append(seconds)
            growth = f"; {seconds / times[0]:.1f} times the tenth" if count == most else ""
            print(
                f"| Aligned RecordIO, {count:,} faces, {kept:,} kept as they are | {seconds:.2f} "
                f"| {count / seconds:,.0f} faces/s{growth} |\n"
                f"| A bare copy of its {rec.stat().st_size / 1e6:,.0f} MB | {copy:.2f} "
                f"| {count / copy:,.0f} faces/s |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="a folder of photos per person")
    parser.add_argument("--photos", type=int, help="use only this many")
    parser.add_argument("--faces", type=int, default=200_000, help="in the larger RecordIO file")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    pack = find_pack("offline")
    print("| Run | Seconds | Result |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        time_photos(args.source, args.photos, root, pack, args.workers)
        faces = FaceSet.open(root / "fresh/faces")
        time_records(faces.encoded(np.arange(len(faces))), args.faces, root, pack, args.workers)


if __name__ == "__main__":
    main()
