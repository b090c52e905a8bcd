"""Remove near copies, and training faces of held-out people."""

import numpy as np

from facewright.cleaning.config import DeduplicateConfig
from facewright.cleaning.duplicates import deduplicate
from facewright.cleaning.ledger import make_ledger, write_ledger
from facewright.cleaning.overlap import remove_overlap
from facewright.files import atomic
from facewright.ingest.embeddings import load_embeddings
from facewright.reports.findings import Findings, prefixed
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

    metrics: dict[str, float] = {
        "inputs": len(ledger),
        "kept": int(decisions.kept.sum()),
        "people": len(np.unique(decisions.identities[decisions.kept])),
    }
    for group in ledger.group_by(["kept", "reason"]).aggregate([([], "count_all")]).to_pylist():
        metrics |= prefixed(
            "kept_as" if group["kept"] else "dropped", {group["reason"]: group["count_all"]}
        )
    stage.record(dict(sorted(metrics.items())))
