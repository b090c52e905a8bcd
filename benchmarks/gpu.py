"""Time each job that can use a GPU on this machine's CPU and on its GPUs, and compare the results.

python benchmarks/gpu.py [JOB ...] [--scale 0.1] [--devices cpu]

`photos` is the whole `facewright embed` command. The others time one library call, with the model
loaded and warm. The CPU uses every core, except for `generator`, which is one worker's share.
Networks have random weights, and vectors are random. Training has its own script.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from facewright.device import on_device
from facewright.errors import UserError
from facewright.parallel import cores
from facewright.similarity.search import nearest, pairs_above
from facewright.similarity.vectors import normalise

Timed = Callable[[], np.ndarray]


def _vectors(count: int) -> np.ndarray:
    """Give people of ten faces each, whose cosines are about 0.5."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((count // 10 + 1, 512), np.float32).repeat(10, axis=0)[:count]
    return normalise(centres + rng.standard_normal((count, 512), np.float32))


def _crops(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, 112, 112, 3), np.uint8)


def photos(count: int, folder: Path) -> Timed:
    import cv2

    from facewright.demo.orl import orl_photos
    from facewright.models.packs import find_pack

    find_pack("offline")  # converted on first use
    faces = [photo for person in orl_photos().values() for photo in person]
    (folder / "photos").mkdir()
    for at in range(count):
        side = 250 + at // len(faces)  # no two photos are alike
        photo = cv2.resize(faces[at % len(faces)], (side * 92 // 112, side))
        cv2.imwrite(str(folder / "photos" / f"{at}.jpg"), photo)

    def embed() -> np.ndarray:
        words = ["embed", folder / "photos", "--models", "offline", "--out", folder / "out"]
        done = subprocess.run([sys.executable, "-m", "facewright", *words], capture_output=True)
        if done.returncode:
            raise UserError(done.stderr.decode().strip())
        return np.load(folder / "out" / "embeddings.npy")

    return embed


def iresnet50(count: int, folder: Path) -> Timed:
    from facewright.models.embed import Recogniser
    from facewright.training.backbones import iresnet
    from facewright.training.export import export_onnx

    file, examples = folder / "model.onnx", {"faces": torch.rand(2, 3, 112, 112)}
    export_onnx(iresnet((3, 4, 14, 3)), examples, "vectors", file)
    recogniser, crops = Recogniser(file, cores()), _crops(count)
    recogniser.embed(crops[:2])
    return lambda: recogniser.embed(crops)


def generator(count: int, folder: Path) -> Timed:
    from facewright.deid.card import Card
    from facewright.deid.generator import Generator
    from facewright.deid.iirc.config import IircConfig
    from facewright.deid.iirc.painters import PlainPainter
    from facewright.deid.iirc.pose import blind_reader
    from facewright.deid.iirc.runtime import LinearMaps
    from facewright.deid.iirc.training import save_generator

    maps = LinearMaps(blind_reader(), np.zeros(32, np.float32), np.eye(32, dtype=np.float32))
    card = Card(method="iirc", target_dims=32, guide="")
    save_generator(PlainPainter(IircConfig(), 32), maps, card, folder / "generator")
    painter, crops = Generator(folder / "generator"), _crops(count)
    targets = torch.rand(count, 32).numpy()
    painter.replace(crops[:100], targets[:100])
    return lambda: painter.replace(crops, targets).crops.astype(np.int16)


def pairs(count: int, _: Path) -> Timed:
    vectors = _vectors(count)
    return lambda: pairs_above(vectors, 0.3).scores


def centres(count: int, _: Path) -> Timed:
    vectors = _vectors(count)
    return lambda: nearest(vectors, vectors, skip=np.arange(count)).scores


def all_pairs(count: int, _: Path) -> Timed:
    from facewright.evaluation.scoring import score_pairs

    vectors = _vectors(count)
    return lambda: score_pairs(vectors, np.arange(count) // 10).highest


COUNTS = {photos: 4000, iresnet50: 1024, generator: 2000}
COUNTS |= {pairs: 300_000, centres: 200_000, all_pairs: 50_000}


def measure(job: Callable[[int, Path], Timed], count: int, devices: list[str]) -> None:
    results = []
    for device in devices:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder, on_device(device):
            timed = job(count, Path(folder))
            started = time.perf_counter()
            results.append(timed())
            seconds = time.perf_counter() - started
        print(f"{job.__name__}, {count:,} on {device}: {seconds:.2f} s", flush=True)
    for other in results[1:]:
        if other.shape == results[0].shape:
            print(f"  largest difference: {np.abs(other - results[0]).max():.2g}")
        else:
            print(f"  the shapes differ: {results[0].shape} and {other.shape}")


def main() -> None:
    jobs = {job.__name__: job for job in COUNTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(jobs)}")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--devices", nargs="+", choices=["cuda", "cpu"], default=["cuda", "cpu"])
    options, failed = parser.parse_args(), False
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    print(f"{cores()} cores; GPUs: {', '.join(gpus) or 'none'}")
    if "cuda" in options.devices and not gpus:
        sys.exit("Torch finds no GPU. To time the CPU alone, give --devices cpu.")
    for name in options.jobs or jobs:
        try:
            measure(jobs[name], round(COUNTS[jobs[name]] * options.scale), options.devices)
        except UserError as error:  # one library's install says nothing of the other's
            print(f"{name}: {error}")
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
