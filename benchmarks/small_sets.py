"""Compares derived with stored thresholds on sets of few people, and makes the stored ones.

    python benchmarks/small_sets.py LFW_IMAGES --cache DIR
    python benchmarks/small_sets.py LFW_IMAGES --cache DIR --store

`--store` derives the pack's thresholds on the tuning half of LFW with 20% planted noise, and writes
them into the package under the recogniser's fingerprint. The comparison uses the other half.
"""

import json
from dataclasses import fields

import numpy as np
from planted_noise import Pool, half_of, noisy_lfw, open_pool, pool_parser

from facewright.cleaning.calibration import LabelThresholds, MatchThresholds
from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import MIN_LABELS, CleanConfig
from facewright.cleaning.stored import FILE
from facewright.demo.planting import plant
from facewright.errors import UserError
from facewright.files import write_text
from facewright.models.packs import Pack

PHOTOS, NOISE, DRAWS = 10, 0.3, 40
CONFIGS = (CleanConfig(min_people=MIN_LABELS), CleanConfig(min_people=1000))


def store(pool: Pool, pack: Pack) -> None:
    noisy = noisy_lfw(pool, "tuning", 0.2, seed=0)
    cast = clean_embeddings(
        noisy.embeddings, noisy.planting.labels, CleanConfig(), photos=noisy.photos
    )
    found = cast.calibration.metrics()
    entry = {
        part: {field.name: round(found[field.name], 5) for field in fields(kind)}
        for part, kind in (("labels", LabelThresholds), ("matches", MatchThresholds))
    }
    stored = json.loads(FILE.read_bytes()) | {pack.recogniser_fingerprint: entry}
    write_text(FILE, json.dumps(stored, indent=2) + "\n")
    print(f"Stored in {FILE}.")


def compare(pool: Pool, pack: Pack, people: int) -> str:
    members, strangers = half_of(pool, "scoring")
    owners, fingerprint = pool.people[members], pack.recogniser_fingerprint
    wrong = np.full((len(CONFIGS), DRAWS), np.nan)
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        drawn = rng.choice(np.unique(owners), people, replace=False)
        rows = np.concatenate([members[owners == person][:PHOTOS] for person in drawn])
        moved = round(NOISE * len(rows) / (5 - 4 * NOISE))
        outsiders = rng.choice(strangers, 4 * moved, replace=False)
        planting = plant(pool.people, rows, outsiders, moved=moved, splits=0, copies=0, rng=rng)
        for at, config in enumerate(CONFIGS):
            embeddings = pool.embeddings[planting.photos]
            try:
                made = clean_embeddings(embeddings, planting.labels, config, recogniser=fingerprint)
            except UserError:
                continue
            score = planting.score(made.decisions.identities, made.decisions.kept)
            wrong[at, seed] = 2 - score.purity - score.retention
    cells = (f"{np.nanmean(of):.1%} | {np.nanmax(of):.1%}" for of in wrong)
    return f"| {people} | {' | '.join(cells)} | {np.isnan(wrong).sum()} |"


def main() -> None:
    parser = pool_parser(__doc__)
    parser.add_argument("--store", action="store_true")
    arguments = parser.parse_args()
    pool, pack = open_pool(arguments)
    if arguments.store:
        store(pool, pack)
        return
    print(f"Errors (impurity plus good photos lost) in {DRAWS} draws with {NOISE:.0%} noise.\n")
    print("| People | Derived, mean | Derived, worst | Stored, mean | Stored, worst | Refused |")
    print("|---|---|---|---|---|---|")
    for people in (3, 4, 6, 8, 12, 20):
        print(compare(pool, pack, people), flush=True)


if __name__ == "__main__":
    main()
