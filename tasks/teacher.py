"""Embed every face with the pack, or later with the better of teacher and student."""

import shutil
import tempfile
from pathlib import Path

from facewright.arrays import Embeddings
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.contest import FinishedRound, try_student
from facewright.config import Config
from facewright.data.faceset import FaceSet
from facewright.evaluation.config import PromotionConfig
from facewright.files import atomic, sha256
from facewright.ingest.embeddings import embed_faces, load_embeddings, save_embeddings
from facewright.reports.findings import Findings, prefixed
from facewright.tasks.dataset import CALIBRATION, KEPT_ON, MODEL, Dataset
from facewright.tasks.stage import StageRun
from facewright.training.config import TrainConfig
from facewright.training.recogniser import train_recogniser


class LaterRound(Config):
    after: str
    student: TrainConfig
    promotion: PromotionConfig
    clean: CleanConfig


def run(stage: StageRun) -> None:
    if stage.round == 1:
        faces, model = FaceSet.open(stage.dep("faces")), stage.pack().recogniser
        _appoint(stage, model, embed_faces(faces, model, stage.workers, stage.cache))
        stage.record({"faces": len(faces)}, teacher="pack")
    elif (stage.dep(str(stage.round - 1)) / "teacher" / KEPT_ON).exists():
        _keep_on(stage)
        stage.record({"promoted": 0}, teacher="unchanged")
    else:
        _try_student(stage)


def _try_student(stage: StageRun) -> None:
    config = stage.param(f"pins.rounds.{stage.round}", LaterRound)
    before = stage.dep(str(stage.round - 1))
    dataset = Dataset.open(stage, before / "cleaned")
    last = FinishedRound(
        dataset.faces,
        dataset.roles,
        load_embeddings(before / "teacher")[0],
        dataset.decisions,
        Findings.load(before / "cleaned" / CALIBRATION).metrics,
    )
    with tempfile.TemporaryDirectory() as scratch:
        teacher, model = before / "teacher" / MODEL, Path(scratch, MODEL)

        def train(faces: FaceSet) -> dict[str, float]:
            return train_recogniser(
                faces, teacher, model, config.student, stage.checkpoints, stage.log_step
            )

        embeddings, verdict, training = try_student(
            last, train, model, config.clean, config.promotion, stage.workers
        )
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
