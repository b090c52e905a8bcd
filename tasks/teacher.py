"""Appoint the pack as teacher, or later the better of teacher and student."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from facewright.arrays import Embeddings
from facewright.cleaning.contest import ContestConfig, FinishedRound, try_student
from facewright.cluster.launch import launch
from facewright.data.faceset import FaceSet
from facewright.files import atomic, sha256
from facewright.ingest.embeddings import embed_faces, load_embeddings, save_embeddings
from facewright.tasks.choices import read_review
from facewright.tasks.dataset import CALIBRATION, KEPT_ON, MODEL, Dataset
from facewright.tasks.named_sets import protected_from, tested_people
from facewright.tasks.stage import StageRun
from facewright.training.config import TrainConfig
from facewright.training.recogniser import train_recogniser
from facewright.workspace.findings import Findings, prefixed


class LaterRound(ContestConfig):
    after: str
    tested: str
    current: str | None = None
    """With `teachers=current`, the hash of the student that won this round, or nothing."""


def run(stage: StageRun) -> None:
    if stage.round == 1:
        embeddings = load_embeddings(stage.dep("faces"))[0]
        _appoint(stage, stage.pack().recogniser, embeddings)
        stage.record({"faces": len(embeddings)}, teacher="pack")
        return
    config = stage.param(f"pins.rounds.{stage.round}", LaterRound)
    if config.current == "" or (stage.dep(str(stage.round - 1)) / "teacher" / KEPT_ON).exists():
        _keep_on(stage)
        stage.record({"promoted": 0}, teacher="unchanged")
    elif config.current:
        model = stage.teacher(config.current)
        _appoint(stage, model, embed_faces(FaceSet.open(stage.dep("faces")), model, stage.workers))
        stage.record({"promoted": 1}, teacher="current")
    else:
        _try_student(stage, config)


def _try_student(stage: StageRun, config: LaterRound) -> None:
    before = stage.dep(str(stage.round - 1))
    dataset = Dataset.open(stage, before / "cleaned")
    last = FinishedRound(
        dataset.faces,
        dataset.roles,
        load_embeddings(before / "teacher")[0],
        dataset.decisions,
        Findings.load(before / "cleaned" / CALIBRATION).metrics,
        read_review(stage, dataset.faces, tested_people(stage)).overrides,
        protected_from(stage, before / "teacher"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        teacher, model = before / "teacher" / MODEL, Path(scratch, MODEL)

        def train(faces: FaceSet, settings: TrainConfig) -> dict[str, float]:
            work = partial(train_recogniser, faces=faces, teacher=teacher, config=settings)
            return launch(work, model, stage.site, stage.log_step)

        embeddings, verdict, training = try_student(last, train, model, config, stage.workers)
        if verdict.promoted:
            _appoint(stage, model, embeddings)
        else:
            _keep_on(stage)
    outcome = "promoted" if verdict.promoted else "rejected"
    stage.record(verdict.metrics() | prefixed("student", training), teacher=outcome)


def _appoint(stage: StageRun, model: Path, embeddings: Embeddings) -> None:
    with atomic(stage.out("teacher")) as folder:
        save_embeddings(folder, embeddings, sha256(model))
        shutil.copyfile(model, folder / MODEL)


def _keep_on(stage: StageRun) -> None:
    with atomic(stage.out("teacher")) as folder:
        shutil.copytree(stage.dep(str(stage.round - 1)) / "teacher", folder)
        (folder / KEPT_ON).write_text("This is the teacher of the round before.\n")
