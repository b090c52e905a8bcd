"""Scores generators on LFW people whom they did not train on, before the fail-closed check.

    python benchmarks/deid.py LFW_IMAGES --cache DIR --judge MODEL.onnx --out DIR GENERATOR...

The people are those of learning.py, and the judge is its run `one_rank`: `micro`, trained from
scratch on the training people. A generator must have trained on no others either: a folder named
`iirc` or `ciagan` that does not exist is trained so, with the defaults. `--out` gets a contact
sheet of each, which shows real people.
"""

import tempfile
import time
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from learning import SCORED, TRAIN, TUNING, photos_of
from PIL import Image
from planted_noise import Pool, open_pool, pool_parser

from facewright.anonymize.clip import VIDEO_SUFFIXES
from facewright.arrays import Crops, Embeddings, IntArray
from facewright.cluster.config import ComputeConfig
from facewright.data.crops import decode_crop, encode_crop
from facewright.deid.candidate import why_undrawn
from facewright.deid.check import find_matches
from facewright.deid.config import CandidateConfig, DeidConfig
from facewright.deid.features import features, framed, stored_landmarks
from facewright.deid.generator import Generator
from facewright.deid.runtime import Replaced
from facewright.deid.targets import keyed_secrets
from facewright.deid.trainers import training_work
from facewright.jobs.anonymize import anonymize
from facewright.models.align import align
from facewright.models.detect import load_detector
from facewright.models.embed import Recogniser
from facewright.models.packs import Pack
from facewright.privacy.detection import detection_figures, sight_crops
from facewright.privacy.known_pairs import known_pairs_curve
from facewright.privacy.linkage import link, match_threshold
from facewright.privacy.sample import sample_people
from facewright.privacy.shares import Figures, estimates, exactly
from facewright.privacy.steadiness import steadiness, steps
from facewright.privacy.usefulness import frechet_distance, retrieval, verification
from facewright.privacy.versions import BASELINES, ORIGINAL, RELEASED
from facewright.similarity.groups import Groups
from facewright.workspace.auto import choose_training

RATE = 1e-3


class Bench:
    """Some people's photos, and the recognisers."""

    def __init__(self, pool: Pool, rows: IntArray, pack: Pack, judge: Path | None) -> None:
        self.pack, self.people, self.crops = pack, pool.people[rows], pool.faces.crops(rows)
        self.guide, self.by_guide = Recogniser(pack.recogniser), pool.embeddings[rows]
        self.judge = judge and Recogniser(judge)
        self.by_judge = self.judge and self.judge.embed(self.crops)
        self.features = features(self.crops, stored_landmarks(pool.faces.select(rows)), pack)

    @cached_property
    def sightings(self) -> np.ndarray:
        return sight_crops(self.pack, self.crops)

    def leak(self, name: str, probes: Embeddings, originals: Embeddings) -> Figures:
        """A probe of zeros, for a face that was not drawn or not found, is left out."""
        if (there := probes.any(axis=1)).mean() < 0.5:
            return {}
        linked = link(probes[there], originals[there], self.people[there], RATE)
        shares = {"tar": linked.matched, "rank1": linked.first, "own_photo": linked.own_photo}
        return estimates(self.people[there], **{f"{name}_{x}": of for x, of in shares.items()})

    def afresh(self, crops: Crops, sightings: np.ndarray) -> Embeddings:
        """Align each face again where the detector sees it."""
        vectors = np.zeros_like(self.by_guide[: len(crops)])
        for row, (image, points) in enumerate(
            zip(framed(crops), sightings["landmarks"], strict=True)
        ):
            if not np.isnan(points).any():
                vectors[row] = self.guide.embed(align(image, points)[None])[0]
        return vectors

    def score(self, crops: Crops, drawn: np.ndarray, in_full: bool) -> tuple[Figures, Embeddings]:
        """Measure the faces that were `drawn`, and give the guide's embeddings of all."""
        by_guide = self.guide.embed(crops) * drawn[:, None]
        figures = self.leak("guide", by_guide, self.by_guide)
        if self.judge:
            by_judge = self.judge.embed(crops) * drawn[:, None]
            figures |= self.leak("judge", by_judge, self.by_judge)
            among = verification(by_judge[drawn], self.people[drawn])
            distance = frechet_distance(self.by_judge[drawn], by_judge[drawn])
            figures["judge_verification"] = among["verification"]
            figures["judge_frechet"] = exactly(distance)
        if in_full:
            people, seen = self.people[drawn], sight_crops(self.pack, crops[drawn])
            both = {ORIGINAL: self.sightings[drawn], RELEASED: seen}
            figures |= detection_figures(both, people)[RELEASED]
            again = np.zeros_like(by_guide)
            again[drawn] = self.afresh(crops[drawn], seen)
            figures |= self.leak("guide_afresh", again, self.by_guide)
            figures |= verification(again[drawn], people) | retrieval(again[drawn], people)
        return figures, by_guide


def train(pool: Pool, rows: IntArray, pack: Pack, folder: Path) -> None:
    given = {"method": folder.name}
    config = DeidConfig(**given, **choose_training("deid", given, len(rows), ComputeConfig()))
    faces, started = pool.faces.select(rows).relabel(pool.people[rows]), time.process_time()
    training_work(faces, pool.embeddings[rows], pack.recogniser, config)(out=folder)
    seconds = time.process_time() - started
    print(f"{folder}: {config.steps} steps on {len(rows)} faces in {seconds:.0f} CPU seconds")


def draw(bench: Bench, generator: Generator, identity: str, key: bytes) -> tuple[Replaced, float]:
    """Give the faces as a candidate stores them, and the faces per second of one core."""
    started = time.process_time()
    if identity == "rotation":
        targets = generator.runtime.rotated(bench.by_guide, key, 1)
    else:
        targets = generator.targets(keyed_secrets(key, bench.people))
    new = generator.replace(bench.crops, targets)
    speed = len(targets) / (time.process_time() - started)
    return new._replace(crops=np.array([decode_crop(encode_crop(x)) for x in new.crops])), speed


def contact_sheet(bench: Bench, crops: Crops, file: Path) -> None:
    """Show three photos of each of sixteen people, over their replacements."""
    people = Groups.of(bench.people, np.ones(len(crops), bool), fewest=3)
    rows = np.array([photos[:3] for photos in list(people)[:16]]).reshape(4, 12)
    sheet = np.vstack([np.hstack(faces[some]) for some in rows for faces in (bench.crops, crops)])
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(sheet).save(file)


def score_generator(bench: Bench, folder: Path, identity: str, key: bytes, sheet: Path) -> Figures:
    new, speed = draw(bench, Generator(folder), identity, key)
    contact_sheet(bench, new.crops, sheet)
    figures, embeddings = bench.score(new.crops, ~new.declined, in_full=True)
    undrawn = np.array(list(map(bool, why_undrawn(new, bench.features))))
    embeddings = embeddings * ~undrawn[:, None]
    matches = find_matches(
        embeddings, bench.by_guide, bench.people, CandidateConfig().false_match_rate
    )
    matched = matches.original | matches.other_photo
    filled = {"filled": matched | undrawn, "filled_as_match": matched}
    figures |= {name: exactly(which.mean()) for name, which in filled.items()}
    if identity == "rotation":
        there = embeddings.any(axis=1)
        both = {ORIGINAL: bench.by_guide[there], RELEASED: embeddings[there]}
        curve = known_pairs_curve(both, bench.people[there], bench.people[there] % 2 == 0, RATE)
        figures |= {f"tar_with_{pairs}_known_pairs": found for pairs, found in curve.items()}
    return figures | {"declined": exactly(new.declined.mean()), "faces_per_second": exactly(speed)}


def score_videos(bench: Bench, folder: Path, method: str, generator: Path | None) -> Figures:
    """Run `anonymize` as a user would, check included, and follow the faces through its output."""
    threshold = match_threshold(bench.by_guide, bench.people, RATE)
    detector, figures = load_detector(bench.pack), {}
    for video in sorted(file for file in folder.iterdir() if file.suffix in VIDEO_SUFFIXES):
        with tempfile.TemporaryDirectory() as scratch:
            out = video if method == ORIGINAL else Path(scratch, "out.mkv")
            if out != video:
                anonymize(
                    video, out, method, generator=generator, models=bench.pack.name, workers=1
                )
            found = steadiness([list(steps(video, out, detector, bench.guide))], threshold)
        figures |= {f"{video.stem} {name}": exactly(x.value) for name, x in found.items()}
    return figures


def show(subject: str, figures: Figures) -> None:
    print(f"\n{subject}")
    for name, found in figures.items():
        interval = f"  ({found.low:.4f} to {found.high:.4f})" if found.people else ""
        print(f"  {name:32}{found.value:9.4f}{interval}", flush=True)


def main() -> None:
    parser = pool_parser(__doc__)
    parser.add_argument("generators", nargs="*", type=Path)
    parser.add_argument("--judge", type=Path, help="an independent recogniser")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--people", choices=("tuning", "scored"), default="tuning")
    parser.add_argument("--identities", nargs="*", default=["per_person", "rotation"])
    parser.add_argument("--faces", type=int, default=10_000, help="fewer, for a quick look")
    parser.add_argument("--key", default="benchmark", help="picks the new identities")
    parser.add_argument("--baselines", action="store_true", help="score blur and pixelation too")
    parser.add_argument("--videos", type=Path, help="a folder: measure flicker and continuity")
    arguments = parser.parse_intermixed_args()
    cv2.setNumThreads(1)
    pool, pack = open_pool(arguments)
    for folder in arguments.generators:
        if not folder.exists():
            train(pool, photos_of(pool, arguments.images, TRAIN), pack, folder)
    rows = photos_of(pool, arguments.images, SCORED if arguments.people == "scored" else TUNING)
    rows = rows[sample_people(pool.people[rows], np.ones(len(rows), bool), arguments.faces)]
    bench, everyone = Bench(pool, rows, pack, arguments.judge), np.ones(len(rows), bool)
    print(f"{len(rows)} faces of {len(set(bench.people))} {arguments.people} people")
    if arguments.identities:
        for name, disguise in ({ORIGINAL: np.copy} | BASELINES).items():
            if arguments.baselines or name in (ORIGINAL, "blanked"):
                show(name, bench.score(disguise(bench.crops), everyone, arguments.baselines)[0])
    for method in (
        (ORIGINAL, "blur", "pixelate") if arguments.videos and arguments.baselines else ()
    ):
        show(f"{method}, videos", score_videos(bench, arguments.videos, method, None))
    for number, folder in enumerate(arguments.generators, start=1):
        method = Generator(folder).card.method
        for identity in arguments.identities:
            if identity != "rotation" or method == "iirc":
                sheet = arguments.out / f"{number}-{method}-{identity}.png"
                figures = score_generator(bench, folder, identity, arguments.key.encode(), sheet)
                show(f"{folder}, {identity}: {sheet}", figures)
        if arguments.videos:
            show(f"{folder}, videos", score_videos(bench, arguments.videos, method, folder))


if __name__ == "__main__":
    main()
