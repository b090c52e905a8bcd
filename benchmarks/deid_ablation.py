"""Trains IIRC-GAN with some of its losses switched off, and scores each under rotation.

    python benchmarks/deid_ablation.py LFW_IMAGES --cache DIR --out DIR [--without LOSS,LOSS...]

The people are those of learning.py: the training ones train, and the tuning ones are scored. Every
run has the same seed and steps. A generator that is already in `--out` is scored without training.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from deid import Bench, contact_sheet, draw
from learning import TRAIN, TUNING, photos_of
from planted_noise import open_pool, pool_parser

from facewright.deid.config import DeidConfig
from facewright.deid.generator import Generator
from facewright.deid.iirc.config import IircConfig
from facewright.deid.iirc.preparation import prepare
from facewright.deid.iirc.training import train_iirc
from facewright.privacy.sample import sample_people
from facewright.privacy.usefulness import retrieval, verification

PAPERS = ["", "own_identity", "new_identity", "distance", "own_identity,new_identity,distance"]
COLUMNS = ("verification", "top1", "guide_tar")


def main() -> None:
    parser = pool_parser(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--without", nargs="+", default=PAPERS, help="the losses off in each run")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--precision", default="bf16")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    pool, pack = open_pool(arguments)
    train, rows = (photos_of(pool, arguments.images, folds) for folds in (TRAIN, TUNING))
    faces, embeddings = pool.faces.select(train).relabel(pool.people[train]), pool.embeddings[train]
    rows = rows[sample_people(pool.people[rows], np.ones(len(rows), bool), len(rows))]
    bench = Bench(pool, rows, pack, judge=None)
    prepared = cache(lambda: prepare(faces, embeddings, IircConfig(), seed=0))
    print(f"{len(rows)} faces of {len(set(bench.people))} people. Without, {', '.join(COLUMNS)}:")
    for losses in arguments.without:
        off = {f"{name}_weight": 0 for name in losses.split(",") if name}
        config = DeidConfig(steps=arguments.steps, precision=arguments.precision, iirc=off)
        folder = arguments.out / f"{arguments.steps}-without-{losses or 'none'}"
        if not folder.exists():
            train_iirc(faces, embeddings, pack.recogniser, folder, config, prepared=prepared())
        new, _ = draw(bench, Generator(folder), "rotation", b"benchmark")
        contact_sheet(bench, new.crops, folder.with_suffix(".png"))
        figures, seen = bench.score(new.crops, ~new.declined, in_full=False)
        figures |= verification(seen, bench.people) | retrieval(seen, bench.people)
        cells = (f"{x.value:.4f} ({x.low:.4f} to {x.high:.4f})" for x in map(figures.get, COLUMNS))
        print(f"| {losses or 'none'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
