"""FRUITS on generated embeddings of the real test set's size, against the bare matrix product.

    python benchmarks/fruits.py                      # 38,578 faces, 512 and 128 dimensions
    python benchmarks/fruits.py --scale 10 --dim 512 --no-floor

Times are CPU seconds on one thread. The command runs in a process of its own, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from facewright.arrays import Embeddings, IntArray
from facewright.attributes.fruits import paper_subsets
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.config import EvaluateConfig
from facewright.similarity.blocks import BLOCK, spans
from facewright.similarity.vectors import normalise

FACES, PEOPLE = 38_578, 2_478


def generate(scale: int, dim: int) -> tuple[Embeddings, IntArray, pa.Table]:
    """Draw people of unequal size and difficulty, with some wrong labels and missed faces."""
    random, faces, count = np.random.default_rng(0), FACES * scale, PEOPLE * scale
    shares = random.lognormal(0, 0.6, count)
    people = random.choice(count, faces, p=shares / shares.sum())
    race = random.choice(4, count, p=[0.45, 0.3, 0.15, 0.1])
    centres = random.standard_normal((count, dim), np.float32)
    centres += 0.2 * random.standard_normal((4, dim), np.float32)[race]
    shown = np.where(random.random(faces) < 0.002, random.integers(count, size=faces), people)
    noise = 0.16 * dim**0.3 * random.lognormal(0, 0.3, (faces, 1)).astype(np.float32)
    embeddings = np.empty((faces, dim), np.float32)
    for rows in spans(0, faces, BLOCK):
        draw = random.standard_normal(embeddings[rows].shape, np.float32)
        embeddings[rows] = normalise(centres[shown[rows]] + noise[rows] * draw)
    embeddings[random.random(faces) < 0.001] = 0
    ages = random.integers(18, 55, count)[people] + random.integers(0, 26, faces)
    attributes = {
        "age": ages.astype(str),
        "race": np.array(["white", "east asian", "black", "other"])[race][people],
        "gender": random.choice(["female", "male"], count, p=[0.4, 0.6])[people],
        "scenario": random.choice(["controlled", "wild"], faces),
        "mask": random.choice(["yes", "no"], faces, p=[0.05, 0.95]),
    }
    return embeddings, people, pa.table(attributes)


def triangle_seconds(embeddings: Embeddings) -> float:
    """Time the blocks on and above the diagonal, into one buffer, reading no score."""
    blocks, buffer = spans(0, len(embeddings), BLOCK), np.zeros(BLOCK**2, np.float32)
    started = time.process_time()
    for at, rows in enumerate(blocks):
        for columns in blocks[at:]:
            left, right = embeddings[rows], embeddings[columns]
            np.matmul(left, right.T, out=buffer[: len(left) * len(right)].reshape(len(left), -1))
    return time.process_time() - started


def run_command(folder: Path) -> tuple[float, float, dict[str, dict[str, float]]]:
    """Give the CPU seconds, peak megabytes and result of the command on the files in `folder`."""
    # A child's own peak: the kernel's count for it would start from this process's size.
    program = (
        "import atexit, re, sys; from pathlib import Path; from facewright.cli.main import main; "
        "atexit.register(lambda: print(re.search(r'VmHWM:\\s*(\\d+)', "
        "Path('/proc/self/status').read_text())[1])); main()"
    )
    arguments = "evaluate fruits --embeddings e.npy --labels l.npy --attributes a.parquet --json"
    before = os.times()
    command = [sys.executable, "-c", program, *arguments.split()]
    printed = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    result, peak = printed.splitlines()
    return sum(os.times()[2:4]) - sum(before[2:4]), int(peak) / 1024, json.loads(result)


def measure(scale: int, dim: int, floor: bool) -> None:
    embeddings, people, attributes = generate(scale, dim)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.save(folder / "e.npy", embeddings)
        np.save(folder / "l.npy", people)
        rows = pa.array(np.arange(len(people)))
        pq.write_table(attributes.append_column("path", rows), folder / "a.parquet")
        command, peak, result = run_command(folder)
    print(
        f"{len(people):,} faces of {dim} dimensions: {result['genuine_pairs']:,} genuine and "
        f"{result['impostor_pairs']:,} impostor pairs, {len(result['subsets'])} subsets, "
        f"FNMR {result['fnmr_at_fmr']['1e-5']:.2%} at FMR 1e-5\n"
        f"  command    {command:6.2f} s, peak {peak:,.0f} MB"
    )
    if floor:
        started = time.process_time()
        all_pairs(embeddings, people, EvaluateConfig(), paper_subsets(attributes))
        library, triangle = time.process_time() - started, triangle_seconds(embeddings)
        print(f"  all_pairs  {library:6.2f} s")
        for name, seconds in (("one triangle", triangle), ("full product", 2 * triangle)):
            ratios = f"command {command / seconds:.2f}x, all_pairs {library / seconds:.2f}x"
            print(f"  {name} {seconds:.2f} s: {ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="times the faces and the people")
    parser.add_argument("--dim", type=int, nargs="+", default=[512, 128])
    parser.add_argument("--no-floor", action="store_true", help="run only the command")
    options = parser.parse_args()
    for dimensions in options.dim:
        measure(options.scale, dimensions, not options.no_floor)
