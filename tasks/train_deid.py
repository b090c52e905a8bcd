"""Train the identity-conditioned generator, guided by the pack."""

from facewright.cleaning.split import Role
from facewright.cluster.launch import launch
from facewright.deid.card import read_card
from facewright.deid.config import DeidConfig
from facewright.deid.trainers import training_work
from facewright.ingest.embeddings import load_embeddings
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    training = dataset.verified(Role.TRAIN)
    work = training_work(
        faces=dataset.cleaned(training),
        embeddings=load_embeddings(stage.dep("teacher"))[0][training],
        guide=stage.dep("teacher") / MODEL,
        config=stage.param("deid", DeidConfig),
    )
    metrics = launch(work, stage.out("generator"), stage.site, stage.log_step)
    stage.record(metrics, licences=read_card(stage.out("generator")).licences)
