"""Times cleaning's kernels beside scikit-learn and faiss, and checks that the results are equal.

    pip install --no-deps --target /tmp/peers faiss-cpu
    PYTHONPATH=/tmp/peers python benchmarks/cleaning_kernels.py --centres 100000 --threads 2

The embeddings are generated. Every contender gets the same threads, and imports are not timed.
Exits with an error if a result differs by more than float32's order of summation can explain.

The OpenBLAS in faiss's wheel is too old to know some CPUs, and then runs four times slower. So it
is told the best kernels that the CPU has, unless --as-installed leaves the choice to it.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import faiss
import numpy as np
import torch
from sklearn.cluster import DBSCAN
from threadpoolctl import threadpool_info

from facewright.cleaning.dbscan import dbscan
from facewright.similarity import screen
from facewright.similarity.search import pairs_above
from facewright.similarity.vectors import normalise

_BLAS_SETTINGS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_BLAS_KERNELS = {"AVX512": "SkylakeX", "AVX2": "Haswell"}
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
MIN_SAMPLES = 3
ROUNDING = 1e-6
Result = TypeVar("Result")


class Teacher(NamedTuple):
    """The scores of a kind of recogniser, and thresholds that suit them."""

    dim: int
    strangers: float
    same_person: float
    neighbour: float
    look_alike: float


TEACHERS = {
    "arcface": Teacher(512, strangers=0.0, same_person=0.6, neighbour=0.5, look_alike=0.5),
    "dlib": Teacher(128, strangers=0.84, same_person=0.95, neighbour=0.94, look_alike=0.97),
}


def around(rng: np.random.Generator, centres: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """Draw a unit vector near each centre. Two near the same centre score about `share`."""
    noise = normalise(rng.standard_normal(centres.shape, np.float32))
    return normalise(np.float32(share) ** 0.5 * centres + np.float32(1 - share) ** 0.5 * noise)


def people(rng: np.random.Generator, teacher: Teacher, count: int) -> np.ndarray:
    axis = normalise(rng.standard_normal(teacher.dim, np.float32))
    shares = teacher.strangers / teacher.same_person
    return around(rng, np.broadcast_to(axis, (count, teacher.dim)), shares)


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """Give the result, and the seconds of the quickest run."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return result, min(seconds)


def report(task: str, peer: str, theirs: float, ours: float, outcome: str) -> None:
    print(f"| {task} | {peer} | {theirs:.3f} | {ours:.3f} | {theirs / ours:.1f} | {outcome} |")


def intra_class(teacher: Teacher, count: int, sizes: list[int], seed: int) -> bool:
    """Cluster labels that are six tenths one person, two a second person, and two strangers."""
    rng, labels = np.random.default_rng(seed), []
    for size in rng.integers(*sizes, count, endpoint=True):
        owners = rng.choice(3, size, p=[0.6, 0.2, 0.2])
        shown = people(rng, teacher, size + 2)[np.where(owners < 2, owners, np.arange(size) + 2)]
        # Some photos are hard, which gives clusters borders.
        spread = (1 - teacher.same_person) * rng.uniform(0.6, 1.8, (size, 1))
        labels.append(around(rng, shown, 1 - spread))
    threshold = teacher.neighbour
    peer = DBSCAN(eps=1 - threshold, min_samples=MIN_SAMPLES, metric="cosine")
    expected, theirs = timed(lambda: [peer.fit_predict(faces) for faces in labels], 3)
    found, ours = timed(lambda: [dbscan(faces, threshold, MIN_SAMPLES) for faces in labels], 3)

    differing = [
        faces
        for faces, one, other in zip(labels, found, expected, strict=True)
        if not np.array_equal(one, other)
    ]
    task = f"{count:,} labels of {sizes[0]} to {sizes[1]} faces of {teacher.dim}"
    clusters = sum(numbers.max() + 1 for numbers in expected)
    outcome = f"{clusters:,} clusters, {len(differing)} labels differ"
    report(task, "scikit-learn's DBSCAN", theirs, ours, outcome)
    return all(np.abs(faces @ faces.T - threshold).min() < ROUNDING for faces in differing)


def faiss_pairs(centres: np.ndarray, threshold: float) -> set[tuple[int, int]]:
    index = faiss.IndexFlatIP(centres.shape[1])
    index.add(centres)
    bounds, _, second = index.range_search(centres, threshold)
    first = np.repeat(np.arange(len(centres)), np.diff(bounds).astype(np.int64))
    return set(zip(first[first < second].tolist(), second[first < second].tolist(), strict=True))


def inter_class(teacher: Teacher, count: int, seed: int) -> bool:
    """Search centres of unequal length, of which a tenth have a partner near the threshold."""
    rng, threshold = np.random.default_rng(seed), teacher.look_alike
    centres = people(rng, teacher._replace(same_person=1), count)
    split = count // 20
    cosines = 1 - (1 - threshold) * rng.uniform(0, 1.5, (split, 1))
    centres[:split] = around(rng, centres[-split:], cosines**2)
    faces = rng.integers(3, 40, (count, 1))
    centres *= np.sqrt(1 + (1 / teacher.same_person - 1) / faces, dtype=np.float32)
    centres = rng.permutation(centres)

    expected, theirs = timed(lambda: faiss_pairs(centres, threshold))
    pairs, ours = timed(lambda: pairs_above(centres, threshold))

    differing = expected ^ set(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))
    outcome = f"{len(expected):,} pairs, {len(differing)} differ"
    peer = f"faiss {faiss.__version__}, flat range search"
    report(f"{count:,} centres of {teacher.dim}", peer, theirs, ours, outcome)
    return all(abs(centres[i] @ centres[j] - threshold) < ROUNDING for i, j in differing)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--labels", type=int, default=1000, help="0 skips the clustering")
    parser.add_argument("--faces", type=int, nargs=2, default=[25, 200], metavar=("FEWEST", "MOST"))
    parser.add_argument("--centres", type=int, default=100_000, help="0 skips the search")
    parser.add_argument("--teachers", nargs="+", choices=TEACHERS, default=list(TEACHERS))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--as-installed", action="store_true", help="OpenBLAS picks its kernels")
    parser.add_argument("--no-int8", action="store_true", help="as on a CPU without VNNI")
    args = parser.parse_args()
    if args.no_int8:
        screen.has_int8_products = lambda: False

    # The libraries read these as they load, so the script starts again with them set.
    env = {key: value for key, value in os.environ.items() if key not in _BLAS_SETTINGS}
    env |= dict.fromkeys(_THREADS, str(args.threads))
    best_kernels = _BLAS_KERNELS.get(torch.backends.cpu.get_cpu_capability())
    if best_kernels and not args.as_installed:
        env["OPENBLAS_CORETYPE"] = best_kernels
    if env != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], env)

    blas = {f"{x['version']} {x['architecture']}" for x in threadpool_info() if "architecture" in x}
    print(f"OpenBLAS kernels: {', '.join(sorted(blas))}.")
    print(f"Threads: {args.threads}. int8 products: {screen.has_int8_products()}.\n")
    print("| Task | Peer | Peer, s | Facewright, s | Times faster | Result |")
    print("|---|---|---|---|---|---|")
    teachers, equal = [TEACHERS[name] for name in args.teachers], []
    if args.labels:
        equal += [intra_class(teacher, args.labels, args.faces, args.seed) for teacher in teachers]
    if args.centres:
        equal += [inter_class(teacher, args.centres, args.seed) for teacher in teachers]
    if not all(equal):
        sys.exit("The results differ by more than rounding.")


if __name__ == "__main__":
    main()
