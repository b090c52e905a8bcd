"""Cleans generated 512-dimensional embeddings with ArcFace-like scores, with nothing tuned.

    python benchmarks/generated_teacher.py

Strangers score 0 and one person's faces about 0.6, less for the poorer photos. A tenth of the
people have a relative whose centre scores 0.2 to 0.45 with theirs. Noise is planted as on LFW. The
paper's recipe runs beside ours with its published constants.
"""

import numpy as np
from cleaning_methods import HEADER, Noisy, facewright, row_of

from facewright.cleaning.config import CleanConfig, PaperConfig
from facewright.demo.planting import plant
from facewright.similarity.vectors import normalise

PEOPLE, DIM, SAME_PERSON = 500, 512, 0.6
CONFIGS = {"dbscan": CleanConfig(), "paper, as published": CleanConfig(paper=PaperConfig())}


def generated(noise: float, seed: int) -> Noisy:
    rng = np.random.default_rng(seed)
    people = np.arange(PEOPLE).repeat(rng.integers(8, 40, PEOPLE))
    photos = len(people)
    moved = round(noise * photos / (5 - 4 * noise))
    people = np.concatenate([people, PEOPLE + np.arange(4 * moved)])
    centres = normalise(rng.normal(size=(people.max() + 1, DIM)))
    pairs = PEOPLE // 20
    likeness = rng.uniform(0.2, 0.45, (pairs, 1))
    centres[:pairs] = (
        likeness * centres[pairs : 2 * pairs] + np.sqrt(1 - likeness**2) * centres[:pairs]
    )
    spread = np.sqrt(1 / SAME_PERSON - 1) * rng.lognormal(0, 0.25, (len(people), 1))
    faces = normalise(centres[people] + spread * normalise(rng.normal(size=(len(people), DIM))))
    members, outsiders = np.split(np.arange(len(people)), [photos])
    splits, copies = (PEOPLE // 10, photos // 25) if noise else (0, 0)
    planting = plant(people, members, outsiders, moved=moved, splits=splits, copies=copies, rng=rng)
    return Noisy(faces[planting.photos], planting, None)


def main() -> None:
    print(HEADER)
    for noise in (0, 0.2, 0.5):
        sets = [generated(noise, seed) for seed in range(3)]
        for name, config in CONFIGS.items():
            print(row_of(name, noise, sets, [facewright(of, config) for of in sets]), flush=True)


if __name__ == "__main__":
    main()
