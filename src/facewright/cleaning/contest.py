"""Self-training's contest: a student learns from a round's result, and may replace its teacher."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facewright.arrays import Embeddings, IntArray
from facewright.cleaning.cast import cast_round
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.overlap import remove_overlap
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.evaluation.config import PromotionConfig
from facewright.evaluation.promotion import Verdict, judge_student
from facewright.ingest.embeddings import embed_faces


@dataclass(frozen=True, eq=False)
class FinishedRound:
    """The raw set, and what a teacher made of it."""

    faces: FaceSet
    roles: IntArray
    embeddings: Embeddings
    decisions: Decisions
    thresholds: dict[str, float]


class Student(NamedTuple):
    """A student's view of the raw set, whether it won, and the figures of its training."""

    embeddings: Embeddings
    verdict: Verdict
    training: dict[str, float]


def try_student(
    last: FinishedRound,
    train: Callable[[FaceSet], dict[str, float]],
    model: Path,
    clean: CleanConfig,
    promotion: PromotionConfig,
    workers: int | None = None,
) -> Student:
    """Have `train` write `model` from the cleaned training faces, and judge that model."""
    # A student that had seen held-out people would carry them into the final model.
    apart = remove_overlap(last.embeddings, last.decisions, last.roles, last.thresholds)
    lessons = apart.verified & (last.roles == Role.TRAIN)
    training = train(last.faces.relabel(apart.identities).select(lessons))
    embeddings = embed_faces(last.faces, model, workers)
    return Student(embeddings, contest(last, embeddings, clean, promotion), training)


def contest(
    last: FinishedRound, student: Embeddings, clean: CleanConfig, promotion: PromotionConfig
) -> Verdict:
    """Judge teacher and student on the validation faces that either would keep.

    The teacher's choice alone would leave out the faces that it gets wrong, and so favour it.
    """
    by_teacher = last.decisions
    try:
        by_student = cast_round(last.faces, student, last.roles, clean, 0, None).decisions
    except UserError:  # it cannot tell people apart
        return Verdict(promoted=False, people=0)
    judged = (last.roles == Role.VALIDATION) & (by_teacher.verified | by_student.verified)
    identities = np.where(by_teacher.verified, by_teacher.identities, by_student.identities)
    return judge_student(last.embeddings[judged], student[judged], identities[judged], promotion)
