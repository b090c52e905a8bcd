"""Self-training's contest: whether a student should take its teacher's place."""

import numpy as np

from facewright.arrays import Embeddings, IntArray
from facewright.cleaning.cast import cast_round
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.evaluation.config import PromotionConfig
from facewright.evaluation.promotion import Verdict, judge_student


def contest(
    faces: FaceSet,
    roles: IntArray,
    teacher: Embeddings,
    student: Embeddings,
    by_teacher: Decisions,
    clean: CleanConfig,
    promotion: PromotionConfig,
) -> Verdict:
    """Judge both on the validation faces that either would keep.

    The teacher's choice alone would leave out the faces that it gets wrong, and so favour it.
    """
    try:
        by_student = cast_round(faces, student, roles, clean, 0, None).decisions
    except UserError:  # it cannot tell people apart
        return Verdict(promoted=False, people=0)
    judged = (roles == Role.VALIDATION) & (by_teacher.verified | by_student.verified)
    identities = np.where(by_teacher.verified, by_teacher.identities, by_student.identities)
    return judge_student(teacher[judged], student[judged], identities[judged], promotion)
