"""Trains `micro` from scratch on some of LFW's people, and verifies others.

    python benchmarks/learning.py LFW_IMAGES --cache DIR --out DIR [--runs RUN...]

`pairs.txt` lies beside LFW_IMAGES. No person is in two of its ten folds: the people of seven train,
those of one chose the recipe and set the threshold, and those of two are scored. A model that is
already in `--out` is scored without training. The cache is that of planted_noise.py.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from planted_noise import Pool, open_pool, pool_parser

from facewright.arrays import Embeddings, IntArray
from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import MIN_FACES, CleanConfig
from facewright.cluster.config import ComputeConfig
from facewright.data.faceset import FaceSet
from facewright.demo.planting import plant
from facewright.evaluation.pair_lists import read_pair_list
from facewright.evaluation.rates import threshold_at
from facewright.models.embed import Recogniser
from facewright.training.config import TrainConfig
from facewright.workspace.auto import choose_training

RUNS = ("one_rank", "two_ranks", "noisy", "cleaned")
TRAIN, TUNING, SCORED = range(7), [7], [8, 9]
NOISE_STEPS = 800
"""Both noise runs get the same number of steps, although cleaning halves the faces."""
LOOPBACK_ONLY = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def photos_of(pool: Pool, images: Path, folds: range | list[int]) -> IntArray:
    """Give the rows of every photo of these folds' people."""
    listed = read_pair_list(images.with_name("pairs.txt"))
    named = np.unique(listed.pairs.T[np.isin(listed.folds, folds)])
    names = [Path(listed.photos[index]).parent.name for index in named]
    labels = np.array(pool.faces.column("label").to_pylist())
    return pool.originals[np.isin(labels[pool.originals], names)]


def training_faces(pool: Pool, rows: IntArray, run: str) -> FaceSet:
    photos = np.bincount(pool.people[rows])[pool.people[rows]]
    if run in ("one_rank", "two_ranks"):
        return pool.faces.select(rows[photos >= 2]).relabel(pool.people[rows[photos >= 2]])
    # Half of the set is noise: a fifth of that moved between labels, the rest outsiders.
    rng, members = np.random.default_rng(0), rows[photos >= MIN_FACES]
    moved = len(members) // 6
    outsiders = rng.choice(rows[photos < MIN_FACES], 4 * moved, replace=False)
    noisy = plant(pool.people, members, outsiders, moved=moved, splits=0, copies=0, rng=rng)
    faces = pool.faces.select(noisy.photos)
    if run == "noisy":
        return faces.relabel(noisy.labels)
    decisions, _ = clean_embeddings(pool.embeddings[noisy.photos], noisy.labels, CleanConfig())
    print(noisy.score(decisions.identities, decisions.kept).lines()[-1], file=sys.stderr)
    return faces.relabel(decisions.identities).select(decisions.kept)


def train(faces: FaceSet, run: str, settings: list[str], model: Path) -> None:
    """Do one rank's part of a run."""
    from facewright.training.recogniser import train_recogniser

    given = {"backbone": "micro"} | dict(setting.split("=") for setting in settings)
    length = {"steps": NOISE_STEPS} if run in ("noisy", "cleaned") else {}
    automatic = choose_training("train", given, len(faces), ComputeConfig())
    config = TrainConfig.model_validate(automatic | length | given)
    metrics = train_recogniser(faces, Path(), model, config)
    if os.environ.get("RANK", "0") == "0":
        model.with_suffix(".json").write_text(json.dumps(metrics))


def launch(run: str, model: Path) -> None:
    """Train in other processes, one thread each, and add their times to the run's metrics."""
    python = [*LOOPBACK_ONLY, sys.executable, *TORCHRUN] if run == "two_ranks" else [sys.executable]
    before, started = os.times(), time.perf_counter()
    command = [*python, *sys.argv, "--worker", run]
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    times = {"cpu_seconds": round(cpu), "wall_seconds": round(time.perf_counter() - started)}
    file = model.with_suffix(".json")
    file.write_text(json.dumps(json.loads(file.read_text()) | times))


def all_pairs(embeddings: Embeddings, people: IntArray) -> tuple[np.ndarray, np.ndarray]:
    """Give every pair's score and weight: negative for genuine pairs, and each kind sums to one.

    Every person counts the same, or the few with hundreds of photos would decide the result.
    """
    first, second = np.triu_indices(len(people), 1)
    photos, same = np.bincount(people)[people], people[first] == people[second]
    weights = 1 / (photos[first] * (photos[second] - same))
    weights /= np.where(same, -weights[same].sum(), weights[~same].sum())
    return (embeddings @ embeddings.T)[first, second], weights


def score(pool: Pool, images: Path, model: Path, folds: list[int]) -> dict[str, float]:
    """Give balanced accuracies at the threshold that is best for the tuning people."""
    recogniser = Recogniser(model)
    tuning, rows = photos_of(pool, images, TUNING), photos_of(pool, images, folds)
    scores, weights = all_pairs(recogniser.embed(pool.faces.crops(tuning)), pool.people[tuning])
    order = np.argsort(scores)
    threshold = scores[order[np.cumsum(weights[order]).argmax()]]

    embeddings = recogniser.embed(pool.faces.crops(rows))
    scores, weights = all_pairs(embeddings, pool.people[rows])
    listed = read_pair_list(images.with_name("pairs.txt"))
    chosen = np.isin(listed.folds, folds)
    vectors = dict(zip(pool.faces.column("path").take(rows).to_pylist(), embeddings, strict=True))
    paths = [f"{photo}.jpg" for photo in listed.photos]
    official = np.array([vectors[paths[a]] @ vectors[paths[b]] for a, b in listed.pairs.T[chosen]])
    accepted = scores > threshold_at(scores[weights > 0], 1e-3)
    return {
        "accuracy": 0.5 + 0.5 * weights[scores <= threshold].sum(),
        "accuracy_on_official_pairs": np.mean((official > threshold) == listed.same[chosen]),
        "tar_at_far_1e-3": -weights[accepted & (weights < 0)].sum(),
        "unseen_people": len(np.unique(pool.people[rows])),
    }


def main() -> None:
    parser = pool_parser(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    parser.add_argument("--people", choices=("tuning", "scored"), default="scored")
    parser.add_argument("--set", nargs="+", default=[], help="training settings, as key=value")
    parser.add_argument("--worker", choices=RUNS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    images, out = arguments.images, arguments.out
    pool, _ = open_pool(arguments)
    if run := arguments.worker:
        faces = training_faces(pool, photos_of(pool, images, TRAIN), run)
        train(faces, run, arguments.set, out / f"{run}.onnx")
        return
    for run in arguments.runs:
        model = out / f"{run}.onnx"
        if not model.exists():
            launch(run, model)
        scores = score(pool, images, model, SCORED if arguments.people == "scored" else TUNING)
        training = json.loads(model.with_suffix(".json").read_text())
        print(json.dumps({"run": run, **scores, "training": training}), flush=True)


if __name__ == "__main__":
    main()
