"""Detect and align the main face of every photo."""

import numpy as np
import pyarrow.compute as pc

from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.reports.findings import prefixed
from facewright.tasks.stage import StageRun
from facewright.workspace.preflight import read_listing


def run(stage: StageRun) -> None:
    faces = ingest_photos(
        stage.sources,
        read_listing(stage.dep("listing")),
        stage.out("faces"),
        stage.pack(),
        stage.param("ingest", IngestConfig),
        salt=stage.dep("salt").read_bytes(),
        workers=stage.workers,
        cache=stage.cache,
    )
    counts = {
        "inputs": len(faces.manifest),
        "faces": len(faces),
        "people": len(np.unique(faces.identities)),
        "model_labelled": pc.sum(faces.column("model_labelled"), min_count=0).as_py(),
    }
    ways = pc.value_counts(faces.column("alignment")).to_pylist()
    alignments = dict(sorted((way["values"], way["counts"]) for way in ways))
    stage.record(counts | prefixed("alignment", alignments) | prefixed("dropped", faces.dropped()))
