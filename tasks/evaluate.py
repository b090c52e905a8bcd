"""Score the recogniser, and the pack beside it, on all pairs of the test people."""

import numpy as np

from facewright.cleaning.split import Role
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.config import EvaluateConfig
from facewright.ingest.embeddings import embed_faces, load_embeddings
from facewright.reports.findings import prefixed
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset, config = Dataset.open(stage), stage.param("evaluate", EvaluateConfig)
    tested = dataset.verified(Role.TEST)
    faces = dataset.cleaned(tested)
    embeddings = embed_faces(faces, stage.dep("model") / MODEL, stage.workers)
    trained = all_pairs(embeddings, faces.identities, config)
    pack = all_pairs(load_embeddings(stage.dep("teacher"))[0][tested], faces.identities, config)
    counts = {
        "faces": len(faces),
        "people": len(np.unique(faces.identities)),
        "genuine_pairs": trained.genuine_pairs,
        "impostor_pairs": trained.impostor_pairs,
    }
    stage.record(
        counts
        | prefixed("fnmr_at_fmr", trained.fnmr_at_fmr)
        | prefixed("fnmr_low", {rate: ends[0] for rate, ends in trained.intervals.items()})
        | prefixed("fnmr_high", {rate: ends[1] for rate, ends in trained.intervals.items()})
        | prefixed("pack_fnmr_at_fmr", pack.fnmr_at_fmr),
        verification={"Trained model": trained.to_json(), "Pack": pack.to_json()},
    )
