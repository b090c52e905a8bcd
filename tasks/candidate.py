"""Replace each face in the cleaned dataset, and fill those that still match."""

from facewright.deid.candidate import count_filled, make_candidate
from facewright.deid.card import read_card
from facewright.deid.config import CandidateConfig
from facewright.ingest.embeddings import load_embeddings
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset, config = Dataset.open(stage), stage.param("candidate", CandidateConfig)
    kept, card = dataset.decisions.kept, read_card(stage.dep("generator"))
    candidate = make_candidate(
        dataset.cleaned(kept),
        load_embeddings(stage.dep("teacher"))[0][kept],
        stage.dep("teacher") / MODEL,
        stage.pack(),
        stage.dep("generator"),
        stage.key(stage.param("release.key_fingerprint", str)),
        stage.out("candidate"),
        config,
        stage.workers,
    )
    about = {"method": card.method, "identity": config.identity, "licences": card.licences}
    stage.record(count_filled(candidate), **about)
