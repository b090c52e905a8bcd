"""Runs `facewright clean --embeddings` on a generated file, and measures its time and memory.

    python benchmarks/cleaning_scale.py /tmp/scale
    python benchmarks/cleaning_scale.py /tmp/scale --faces 200000 --labels 2000 --largest 100000

The folder must be new, needs 2 KB a face (21 GB by default), and is removed at the end. Scores are
ArcFace-like and a label's rows are together. Of the faces, a share `--noise` show somebody else (a
fifth of them another label's person) and 1% are copies; 2% of the labels repeat a person.
Anonymous memory is read from /proc, so this needs Linux.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.lib import format as npy

from facewright.similarity.blocks import BLOCK, spans

DIM, SAME_PERSON, OUTSIDER = 512, 0.6, -1


def generate(folder: Path, arguments: argparse.Namespace) -> tuple[np.ndarray, ...]:
    """Write the files. Give each label's person, each face's label and person, and the copies."""
    rng, faces, count = np.random.default_rng(0), arguments.faces, arguments.labels
    weights = rng.lognormal(0, 0.6, count)
    sizes = rng.multinomial(faces - arguments.largest, weights / weights.sum())
    sizes[0] += arguments.largest
    labels, owners = np.arange(count).repeat(sizes), np.arange(count)
    owners[count - count // 50 :] = 1 + np.arange(count // 50)
    draws = rng.random(faces) / arguments.noise
    people = np.where(draws < 0.8, OUTSIDER, owners[labels])
    people = np.where((draws >= 0.8) & (draws < 1), rng.choice(owners, faces), people)
    rows = np.arange(faces)
    copies = (rows % 100 == 1) & (labels == np.roll(labels, 1))
    people[copies] = people[rows[copies] - 1]

    centres = rng.standard_normal((count, DIM), np.float32)
    # Windows at random places in one long draw are as good as fresh numbers, and far quicker.
    windows = np.lib.stride_tricks.sliding_window_view(
        rng.standard_normal(1 << 26, np.float32), DIM
    )
    starts = rng.choice(len(windows), faces, replace=False)
    header = {"descr": "<f4", "fortran_order": False, "shape": (faces, DIM)}
    with (folder / "E.npy").open("wb") as file:
        npy.write_array_header_1_0(file, header)
        for span in spans(0, faces, BLOCK):
            block, shown = windows[starts[span]], people[span]
            quality = rng.lognormal(0, 0.2, len(block)) * (SAME_PERSON / (1 - SAME_PERSON)) ** 0.5
            block += centres[shown] * np.float32(quality * (shown != OUTSIDER))[:, None]
            block /= np.sqrt(np.vecdot(block, block))[:, None]
            copied = np.flatnonzero(copies[span])
            block[copied] = block[copied - 1]
            file.write(block.data)
    np.savetxt(folder / "L.txt", labels, "%d")
    return owners, labels, people, copies


def peak_anonymous_bytes(command: list[str]) -> int:
    peak = 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon"):
                    peak = max(peak, 1024 * int(line.split()[1]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return peak


def run(folder: Path, arguments: argparse.Namespace) -> None:
    owners, labels, people, copies = generate(folder, arguments)
    command = [sys.executable, "-m", "facewright", "clean", "--out", f"{folder}/out"]
    command += ["--embeddings", f"{folder}/E.npy", "--labels", f"{folder}/L.txt"]
    started = time.perf_counter()
    peak = peak_anonymous_bytes(command)
    seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)

    ledger = pq.read_table(folder / "out/decisions.parquet", columns=["identity"])
    identities = pc.fill_null(ledger["identity"].cast(pa.string()).cast(pa.int64()), -1).to_numpy()
    kept = identities >= 0
    right = kept & (owners[identities] == people)
    good = (people == owners[labels]) & ~copies
    print(
        f"{len(labels):,} faces of {len(owners):,} labels, the largest of "
        f"{np.bincount(labels).max():,}: {seconds:.0f} s, {used.ru_utime + used.ru_stime:.0f} "
        f"CPU s, {peak / 1e9:.2f} GB of anonymous memory at the peak.\n"
        f"Purity {right.sum() / kept.sum():.4f}, retention {right[good].mean():.4f}, "
        f"{kept[copies].sum()} of {copies.sum():,} copies left."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--faces", type=int, default=10_000_000)
    parser.add_argument("--labels", type=int, default=200_000)
    parser.add_argument("--largest", type=int, default=100_000, help="faces added to one label")
    parser.add_argument("--noise", type=float, default=0.2)
    arguments = parser.parse_args()
    arguments.folder.mkdir()
    try:
        run(arguments.folder, arguments)
    finally:
        shutil.rmtree(arguments.folder)


if __name__ == "__main__":
    main()
