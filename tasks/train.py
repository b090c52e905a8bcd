"""Train the recogniser on the cleaned training people."""

from functools import partial

from facewright.cleaning.split import Role
from facewright.cluster.launch import launch
from facewright.files import atomic
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun
from facewright.training.config import TrainConfig
from facewright.training.recogniser import train_recogniser


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    work = partial(
        train_recogniser,
        faces=dataset.cleaned(dataset.verified(Role.TRAIN)),
        validation=dataset.cleaned(dataset.verified(Role.VALIDATION)),
        teacher=stage.dep("model"),
        config=stage.param("train", TrainConfig),
    )
    with atomic(stage.out("model")) as folder:
        metrics = launch(work, folder / MODEL, stage.site, stage.log_step)
    stage.record(metrics)
