"""Fine-tune the pack's recogniser to see through the training people's released faces."""

import shutil
from functools import partial

from facewright.cleaning.split import Role
from facewright.cluster.launch import launch
from facewright.data.faceset import FaceSet
from facewright.files import atomic
from facewright.privacy.attacker import attack_set, attack_settings
from facewright.privacy.inspection import Paired
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun
from facewright.training.config import TrainConfig
from facewright.training.recogniser import train_recogniser


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    kept, scratch = dataset.decisions.kept, stage.checkpoints / "faces"
    faces = Paired.of(dataset.cleaned(kept), FaceSet.open(stage.dep("candidate")))
    shutil.rmtree(scratch, ignore_errors=True)
    work = partial(
        train_recogniser,
        faces=attack_set(faces.select(dataset.verified(Role.TRAIN)[kept]), scratch),
        teacher=stage.dep("teacher") / MODEL,
        config=attack_settings(stage.param("attacker", TrainConfig)),
    )
    with atomic(stage.out("attacker")) as folder:
        metrics = launch(work, folder / MODEL, stage.site, stage.log_step)
    stage.record(metrics)
