"""Measure how often the candidate's faces are traced to the real people."""

from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.ingest.embeddings import load_embeddings
from facewright.privacy.audit import audit_release
from facewright.privacy.config import AuditConfig
from facewright.tasks.dataset import Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    kept = dataset.decisions.kept
    audit = audit_release(
        dataset.cleaned(kept),
        load_embeddings(stage.dep("teacher"))[0][kept],
        FaceSet.open(stage.dep("candidate")),
        ~dataset.verified(Role.TRAIN)[kept],
        stage.pack(),
        stage.param("audit", AuditConfig),
        stage.workers,
    )
    stage.record(audit.metrics(), **audit.to_json())
