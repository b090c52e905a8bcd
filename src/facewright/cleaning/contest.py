"""Self-training's contest: a student learns from a round's result, and may replace its teacher."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facewright.arrays import Embeddings, IntArray
from facewright.cleaning.cast import cast_round
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.named_overlap import Protected, remove_tested
from facewright.cleaning.overlap import remove_overlap
from facewright.cleaning.overrides import NO_OVERRIDES, Overrides
from facewright.cleaning.split import Role
from facewright.config import Config
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.evaluation.config import PromotionConfig
from facewright.evaluation.promotion import Verdict, judge_student
from facewright.ingest.embeddings import embed_faces
from facewright.training.config import TrainConfig

_WEAK_SEPARATION = 1.8
_BOLD_RATE = 3e-3


class ContestConfig(Config):
    """The settings that a round with a student depends on."""

    student: TrainConfig = TrainConfig()
    promotion: PromotionConfig = PromotionConfig()
    clean: CleanConfig = CleanConfig()


@dataclass(frozen=True, eq=False)
class FinishedRound:
    """The raw set, and what a teacher made of it."""

    faces: FaceSet
    roles: IntArray
    embeddings: Embeddings
    decisions: Decisions
    thresholds: dict[str, float]
    overrides: Overrides = NO_OVERRIDES
    tested: Protected | None = None
    """The people of named test sets."""

    @cached_property
    def apart(self) -> Decisions:
        """The decisions, with nobody left on two sides of the split, or in a named test set."""
        apart = remove_overlap(
            self.embeddings, self.decisions, self.roles, self.thresholds, self.overrides
        )
        return remove_tested(self.embeddings, apart, self.tested, self.thresholds, self.overrides)


class Student(NamedTuple):
    """A student's view of the raw set, whether it won, and the figures of its training."""

    embeddings: Embeddings
    verdict: Verdict
    training: dict[str, float]


def student_settings(config: TrainConfig, separation: float) -> TrainConfig:
    """Let a weak teacher's student move further: it has more to learn than to forget."""
    weak = config.backbone == "teacher" and separation < _WEAK_SEPARATION
    unset = config.learning_rate is None
    return config.model_copy(update={"learning_rate": _BOLD_RATE}) if weak and unset else config


def try_student(
    last: FinishedRound,
    train: Callable[[FaceSet, TrainConfig], dict[str, float]],
    model: Path,
    config: ContestConfig,
    workers: int | None = None,
) -> Student:
    """Have `train` write `model` from the cleaned training faces, and judge that model."""
    # A student that had seen held-out people would carry them into the final model.
    lessons = last.apart.verified & (last.roles == Role.TRAIN)
    training = train(
        last.faces.relabel(last.apart.identities).select(lessons),
        student_settings(config.student, last.thresholds["separation"]),
    )
    embeddings = embed_faces(last.faces, model, workers)
    return Student(embeddings, contest(last, embeddings, config), training)


def contest(last: FinishedRound, student: Embeddings, config: ContestConfig) -> Verdict:
    """Judge teacher and student on the validation faces that either would keep.

    The teacher's choice alone would leave out the faces that it gets wrong, and so favour it.
    """
    try:
        by_student = cast_round(
            last.faces, student, last.roles, config.clean, 0, None, overrides=last.overrides
        ).decisions
    except UserError:  # it cannot tell people apart, or there are too few to calibrate it
        return Verdict(promoted=False, people=0)
    by_teacher, apart = last.decisions, last.apart
    identities = np.where(by_teacher.verified, by_teacher.identities, by_student.identities)
    judged = (last.roles == Role.VALIDATION) & (by_teacher.verified | by_student.verified)
    # Test people have no say, also not with the faces that only the student keeps.
    tested = apart.reasons == Reason.OVERLAP
    gone = np.setdiff1d(apart.identities[tested], apart.identities[apart.verified])
    judged &= ~tested & ~np.isin(identities, gone)
    teacher = last.embeddings[judged]
    return judge_student(teacher, student[judged], identities[judged], config.promotion)
