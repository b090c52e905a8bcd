"""Train the recogniser on the cleaned training people."""

from facewright.cleaning.split import Role
from facewright.files import atomic
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun
from facewright.training.config import TrainConfig
from facewright.training.recogniser import train_recogniser


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    with atomic(stage.out("model")) as folder:
        folder.mkdir()
        metrics = train_recogniser(
            dataset.cleaned(dataset.verified(Role.TRAIN)),
            stage.dep("model"),
            folder / MODEL,
            stage.param("train", TrainConfig),
            stage.checkpoints,
            stage.log_step,
        )
    stage.record(metrics)
