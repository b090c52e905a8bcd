"""Train the identity-conditioned generator, guided by the pack."""

from facewright.cleaning.split import Role
from facewright.deid.config import GeneratorConfig
from facewright.deid.training import train_generator
from facewright.ingest.embeddings import load_embeddings
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    training = dataset.verified(Role.TRAIN)
    metrics = train_generator(
        dataset.cleaned(training),
        load_embeddings(stage.dep("teacher"))[0][training],
        stage.dep("teacher") / MODEL,
        stage.out("generator"),
        stage.param("deid", GeneratorConfig),
        stage.checkpoints,
        stage.log_step,
    )
    stage.record(metrics)
