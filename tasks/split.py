"""Hold out people for validation and for testing."""

import numpy as np

from facewright.cleaning.config import SplitConfig
from facewright.cleaning.split import Role, assign_roles
from facewright.data.faceset import FaceSet
from facewright.tasks.choices import read_review
from facewright.tasks.dataset import write_roles
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    faces = FaceSet.open(stage.dep("faces"))
    # A relabelled face takes its new person's role, so that nobody is on both sides.
    identities = read_review(stage, faces).overrides.labels(faces.identities)
    roles = assign_roles(identities, stage.param("split", SplitConfig))
    write_roles(stage.out("split"), roles)
    metrics = {}
    for role in Role:
        metrics[f"{role.name.lower()}/faces"] = int(np.sum(roles == role))
        metrics[f"{role.name.lower()}/people"] = len(np.unique(identities[roles == role]))
    stage.record(metrics)
