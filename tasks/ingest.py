"""Detect and align the main face of every photo."""

import numpy as np

from facewright.errors import UserError
from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.reports.findings import prefixed
from facewright.tasks.stage import StageRun
from facewright.workspace.preflight import read_listing


def run(stage: StageRun) -> None:
    if not stage.source.is_dir():
        raise UserError(f"{stage.source}: no such folder. Bring it back, or set source.path.")
    faces = ingest_photos(
        stage.source,
        read_listing(stage.dep("listing")),
        stage.out("faces"),
        stage.pack(),
        stage.param("ingest", IngestConfig),
        salt=stage.dep("salt").read_bytes(),
        workers=stage.workers,
    )
    counts = {
        "inputs": len(faces.manifest),
        "faces": len(faces),
        "people": len(np.unique(faces.identities)),
    }
    stage.record(counts | prefixed("dropped", faces.dropped()))
