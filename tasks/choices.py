"""A person's choices, for the stages that honour them."""

from collections.abc import Sequence

from facewright.cleaning.choices import read_choices
from facewright.cleaning.review import Review
from facewright.data.faceset import FaceSet
from facewright.tasks.stage import StageRun


def read_review(stage: StageRun, faces: FaceSet, tested: Sequence[FaceSet] = ()) -> Review:
    manifests = [people.manifest for people in tested]
    return Review.of(read_choices(stage.dep("choices")), faces.manifest, manifests)
