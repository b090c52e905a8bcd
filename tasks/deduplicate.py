"""Remove near copies, and training faces of held-out people."""

from facewright.cleaning.config import DeduplicateConfig
from facewright.cleaning.duplicates import deduplicate
from facewright.cleaning.ledger import count_fates, make_ledger, write_ledger
from facewright.cleaning.overlap import remove_overlap
from facewright.files import atomic
from facewright.ingest.embeddings import load_embeddings
from facewright.reports.findings import Findings
from facewright.tasks.dataset import CALIBRATION, DECISIONS, Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage, stage.dep("cleaned"))
    embeddings = load_embeddings(stage.dep("teacher"))[0]
    calibration = Findings.load(stage.dep("cleaned") / CALIBRATION).metrics
    config = stage.param("deduplicate", DeduplicateConfig)
    decisions = deduplicate(dataset.faces, embeddings, dataset.decisions, config, dataset.roles)
    decisions = remove_overlap(embeddings, decisions, dataset.roles, calibration)
    ledger = make_ledger(dataset.faces, decisions, dataset.roles)
    with atomic(stage.out("dataset")) as folder:
        decisions.save(folder / DECISIONS)
        write_ledger(folder, ledger)
    stage.record(count_fates(ledger))
