"""Runs CAST's rounds from a weak first teacher, on LFW with planted label noise.

    python benchmarks/self_training.py LFW_IMAGES --cache DIR

The first teacher is the offline recogniser with noise added to its weights. People with five or
more photos are the labels, dealt into two halves: choices were made on `--people tuning`, and are
reported on `--people scoring`. Every setting has the value that a workspace would give it.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from facewright.arrays import Embeddings
from facewright.cleaning.cast import cast_round
from facewright.cleaning.contest import ContestConfig, FinishedRound, contest, try_student
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.split import Role, assign_roles, suggest_shares
from facewright.data.faceset import FaceSet
from facewright.data.ids import identity_id
from facewright.demo.planting import Kind, Planting, plant
from facewright.evaluation.config import PromotionConfig
from facewright.evaluation.promotion import Verdict, judge_student
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.photos import ingest_photos
from facewright.models.packs import find_pack
from facewright.sources.listing import list_source
from facewright.training.config import TrainConfig, suggest_steps
from facewright.training.recogniser import train_recogniser

HALVES = {"tuning": np.s_[::2], "scoring": np.s_[1::2]}


def central_faces(images: Path, cache: Path, workers: int | None) -> FaceSet:
    """Ingest LFW once, by the face in the middle: that is the one that its labels name."""
    if not (cache / "central").exists():
        config, pack = IngestConfig(choose="central"), find_pack("offline")
        listing = list_source(images)
        ingest_photos(images, listing, cache / "central", pack, config, b"bench", workers)
    return FaceSet.open(cache / "central")


def noisy_set(lfw: FaceSet, half: str, noise: float, seed: int) -> tuple[FaceSet, Planting]:
    rng = np.random.default_rng(seed)
    people = np.unique(lfw.column("label").to_pylist(), return_inverse=True)[1]
    photos_of = np.bincount(people)
    labelled = np.flatnonzero(photos_of >= 5)[HALVES[half]]
    members = np.flatnonzero(np.isin(people, labelled))
    strangers = np.flatnonzero(np.isin(people, np.flatnonzero(photos_of < 5)[HALVES[half]]))
    moved = round(noise * len(members) / (5 - 4 * noise))
    outsiders = rng.choice(strangers, 4 * moved, replace=False)
    planting = plant(people, members, outsiders, moved=moved, splits=0, copies=0, rng=rng)
    ids = np.array([identity_id(b"bench", str(label)) for label in range(len(planting.owners))])
    return lfw.select(planting.photos).relabel(ids[planting.labels]), planting


def damage(recogniser: Path, share: float, seed: int, out: Path) -> Path:
    """Multiply each weight by its own random factor, of mean 1 and deviation `share`."""
    rng, model = np.random.default_rng(seed), onnx.load(recogniser)
    learned = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for tensor in model.graph.initializer:
        if tensor.name in learned:
            weights = numpy_helper.to_array(tensor)
            damaged = (weights * rng.normal(1, share, weights.shape)).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(damaged, tensor.name))
    onnx.save(model, out)
    return out


def against_truth(last: FinishedRound, planting: Planting) -> dict[str, Any]:
    """Score the training people's faces. Held-out faces keep the decisions of the first round."""
    rows = np.flatnonzero(last.roles == Role.TRAIN)
    ids, first = np.unique(last.faces.identities, return_index=True)
    labels = planting.labels[first][np.searchsorted(ids, last.decisions.identities[rows])]
    kept = last.decisions.kept[rows]
    score = planting.select(rows).score(labels, kept)
    wrong = round((1 - score.purity) * kept.sum())
    return {
        "separation": last.thresholds["separation"],
        "purity": score.purity,
        "retention": score.retention,
        "wrong_kept": wrong,
        "good_lost": score.good_lost,
        "errors": wrong + score.good_lost,
    }


def show(what: str, figures: dict[str, Any]) -> None:
    print(what, json.dumps({name: round(of, 4) for name, of in figures.items()}), flush=True)


def on_test_people(last: FinishedRound, student: Embeddings, truth: Planting) -> dict[str, Any]:
    """Give both models' errors on the test people's true labels, which the contest never sees."""
    rows = (last.roles == Role.TEST) & (truth.kinds == Kind.GOOD)
    found = judge_student(
        last.embeddings[rows], student[rows], truth.people[rows], PromotionConfig()
    )
    return {"test_teacher_error": found.teacher_error, "test_student_error": found.student_error}


def trainer(teacher: Path, out: Path, shuffle: bool = False) -> Callable[..., dict[str, float]]:
    def train(faces: FaceSet, config: TrainConfig) -> dict[str, float]:
        if shuffle:
            faces = faces.relabel(np.random.default_rng(0).permutation(faces.identities))
        return train_recogniser(faces, teacher, out, config)

    return train


def run(lfw: FaceSet, noise: float, arguments: argparse.Namespace, folder: Path) -> None:
    workers, seed = arguments.workers, arguments.seed + round(100 * noise)
    faces, truth = noisy_set(lfw, arguments.people, noise, seed)
    roles = assign_roles(faces.identities, suggest_shares(faces.identities))
    steps = suggest_steps(int(np.sum(roles == Role.TRAIN)), "cpu", arguments.precision, cores=2)
    training = TrainConfig(steps=steps["student"], precision=arguments.precision)
    config = ContestConfig(student=training)
    size = {"faces": len(faces), "labels": len(truth.owners), "student_steps": training.steps}
    show(f"{noise:.0%} noise", size)

    def clean(embeddings: Embeddings, number: int, previous: Decisions | None) -> FinishedRound:
        decisions, calibration = cast_round(
            faces, embeddings, roles, config.clean, number, previous
        )
        finished = FinishedRound(faces, roles, embeddings, decisions, calibration.metrics())
        show(f"round {number}", against_truth(finished, truth))
        return finished

    def report(name: str, student: Embeddings, verdict: Verdict) -> None:
        show(f"  {name}", verdict.metrics() | on_test_people(last, student, truth))

    teacher = damage(find_pack("offline").recogniser, arguments.damage, seed, folder / "1.onnx")
    last = clean(embed_faces(faces, teacher, workers), 1, None)
    beaten = {}
    for number in range(2, arguments.rounds + 1):
        model = folder / f"{number}.onnx"
        student = try_student(last, trainer(teacher, model), model, config, workers)
        report("student", student.embeddings, student.verdict)
        if not student.verdict.promoted:
            break
        beaten[f"teacher of round {number - 1}"] = last.embeddings
        teacher, last = model, clean(student.embeddings, number, last.decisions)

    model = folder / "sabotaged.onnx"
    for name, rival in {
        "the teacher itself": last.embeddings,
        **beaten,
        "slightly damaged": embed_faces(faces, damage(teacher, 0.1, seed + 1, model), workers),
    }.items():
        report(name, rival, contest(last, rival, config))
    if noise == arguments.noise[0]:
        student = try_student(last, trainer(teacher, model, shuffle=True), model, config, workers)
        report("trained on shuffled labels", student.embeddings, student.verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="LFW, as a folder per person")
    parser.add_argument("--cache", type=Path, required=True, help="made on the first run")
    parser.add_argument("--people", choices=HALVES, default="scoring")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.2, 0.5])
    parser.add_argument("--damage", type=float, default=0.45, help="of the first teacher")
    parser.add_argument("--rounds", type=int, default=5, help="the most")
    parser.add_argument("--precision", choices=["bf16", "fp32"], default="bf16")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    lfw = central_faces(arguments.images, arguments.cache, arguments.workers)
    for noise in arguments.noise:
        with tempfile.TemporaryDirectory() as scratch:
            run(lfw, noise, arguments, Path(scratch))


if __name__ == "__main__":
    main()
