"""Times `facewright embed` beside dlib on the same photos, each on one core, start-up included.

    python benchmarks/embed.py lfw/images --photos 2000 \\
        --peer "dlib with BLAS=/opt/dlib-blas/bin/python" --peer "dlib from pip=.venv/bin/python"

For dlib with BLAS: `micromamba create -p /opt/dlib-blas -c conda-forge dlib numpy`. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

# These would stop OpenBLAS from choosing the best kernels for the CPU.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Run(NamedTuple):
    faces: int
    seconds: float
    cpu_seconds: float
    peak_mb: float


def measure(*command: str | Path) -> Run:
    """Run a command that prints JSON with `faces`."""
    env = {key: value for key, value in os.environ.items() if key not in _HANDICAPS} | _ONE_THREAD
    started = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(json.loads(output)["faces"], seconds, cpu_seconds, usage.ru_maxrss / 1024)


def link_sample(source: Path, sample: Path, limit: int | None) -> int:
    """Link evenly spaced photos of a folder per person into `sample`, and count them."""
    files = sorted(source.resolve().glob("*/*"))
    if not files:
        sys.exit(f"{source}: holds no folders of photos")
    count = min(limit or len(files), len(files))
    for file in (files[index * len(files) // count] for index in range(count)):
        (sample / file.parent.name).mkdir(parents=True, exist_ok=True)
        (sample / file.parent.name / file.name).symlink_to(file)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, help="a folder of photos per person")
    parser.add_argument("--photos", type=int, help="use only this many, for every contender")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    args = parser.parse_args()
    os.sched_setaffinity(0, {args.core})  # every contender inherits this

    package = metadata.distribution("face-recognition-models")
    models = package.locate_file("face_recognition_models/models")
    facewright = [Path(sys.executable).with_name("facewright"), "embed", "--json"]
    facewright += ["--models", "offline"]
    peer = Path(__file__).with_name("embed_dlib.py")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # Untimed: converting the models, which happens once per machine, and the first read from
        # disk, which only the first contender would pay for.
        link_sample(args.source, scratch / "one", 1)
        measure(*facewright, scratch / "one", "--out", scratch / "warm")
        photos = link_sample(args.source, scratch / "photos", args.photos)
        for file in (scratch / "photos").glob("*/*"):
            file.read_bytes()

        runs = {"Facewright": measure(*facewright, scratch / "photos", "--out", scratch / "out")}
        for label, _, python in (entry.partition("=") for entry in args.peer):
            runs[label] = measure(python, peer, scratch / "photos", models, scratch / "peer.npy")

    print(
        f"| {photos:,} photos | ms a photo | CPU ms | Times Facewright's | With a face | Peak MB |"
    )
    print("|---|---|---|---|---|---|")
    for label, run in runs.items():
        print(
            f"| {label} | {1000 * run.seconds / photos:.1f} | {1000 * run.cpu_seconds / photos:.1f}"
            f" | {run.seconds / runs['Facewright'].seconds:.1f} | {run.faces / photos:.2%}"
            f" | {run.peak_mb:.0f} |"
        )


if __name__ == "__main__":
    main()
