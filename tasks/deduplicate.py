"""Remove near copies, faces of people who are tested on, and faces over the cap."""

from facewright.cleaning.cap import cap_identities
from facewright.cleaning.config import DeduplicateConfig
from facewright.cleaning.duplicates import deduplicate
from facewright.cleaning.ledger import count_fates, make_ledger, write_ledger
from facewright.cleaning.named_overlap import remove_tested
from facewright.cleaning.overlap import remove_overlap
from facewright.files import atomic
from facewright.ingest.embeddings import load_embeddings
from facewright.tasks.choices import read_review
from facewright.tasks.dataset import CALIBRATION, DECISIONS, Dataset
from facewright.tasks.named_sets import protected_from, tested_people
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import Findings


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage, stage.dep("cleaned"))
    embeddings = load_embeddings(stage.dep("teacher"))[0]
    calibration = Findings.load(stage.dep("cleaned") / CALIBRATION).metrics
    config = stage.param("deduplicate", DeduplicateConfig)
    faces, roles = dataset.faces, dataset.roles
    review = read_review(stage, faces, tested_people(stage))
    review.overrides.apply(dataset.decisions)  # again, for chosen faces left unverified
    decisions = deduplicate(faces, embeddings, dataset.decisions, config, calibration)
    decisions = remove_overlap(embeddings, decisions, roles, calibration, review.overrides)
    tested = protected_from(stage, stage.dep("teacher"))
    decisions = remove_tested(embeddings, decisions, tested, calibration, review.overrides)
    decisions = cap_identities(decisions, faces.column("face_id").to_numpy(), config.max_faces)
    ledger = make_ledger(faces, decisions, roles, review)
    with atomic(stage.out("dataset")) as folder:
        decisions.save(folder / DECISIONS)
        write_ledger(folder, ledger)
    stage.record(count_fates(ledger) | review.metrics(decisions), **review.details())
