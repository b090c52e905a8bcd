"""Train a recogniser from scratch, as a judge that owes nothing to the generator's guide."""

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
        teacher=stage.dep("model"),  # unread, as the backbone is never `teacher`
        config=stage.param("judge", TrainConfig),
    )
    with atomic(stage.out("judge")) as folder:
        metrics = launch(work, folder / MODEL, stage.site, stage.log_step)
    stage.record(metrics)
