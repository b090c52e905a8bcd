"""Detect, align and embed the face of every photo that its label names."""

import numpy as np
import pyarrow.compute as pc

from facewright.cleaning.group_photos import ingest_and_match
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import save_embeddings
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import prefixed
from facewright.workspace.pinned import read_listing


def run(stage: StageRun) -> None:
    pack = stage.pack()
    faces, embeddings = ingest_and_match(
        stage.sources,
        read_listing(stage.dep("listing")),
        stage.out("faces"),
        pack,
        stage.param("ingest", IngestConfig),
        salt=stage.dep("salt").read_bytes(),
        workers=stage.workers,
        cache=stage.cache,
    )
    save_embeddings(stage.out("faces"), embeddings, pack.recogniser_fingerprint)
    counts = {
        "inputs": len(faces.manifest),
        "faces": len(faces),
        "people": len(np.unique(faces.identities)),
        "model_labelled": pc.sum(faces.column("model_labelled"), min_count=0).as_py(),
        "replaced": pc.count(faces.column("match_score")).as_py(),
    }
    ways = pc.value_counts(faces.column("alignment")).to_pylist()
    alignments = dict(sorted((way["values"], way["counts"]) for way in ways))
    stage.record(counts | prefixed("alignment", alignments) | prefixed("dropped", faces.dropped()))
