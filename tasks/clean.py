"""Clean the raw set with this round's teacher."""

import shutil

from facewright.cleaning.cast import cast_round
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Decisions
from facewright.data.faceset import FaceSet
from facewright.files import atomic
from facewright.ingest.embeddings import load_embeddings
from facewright.tasks.choices import read_review
from facewright.tasks.dataset import CALIBRATION, DECISIONS, KEPT_ON, read_roles
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import Findings, prefixed


def run(stage: StageRun) -> None:
    out = stage.out("cleaned")
    before = stage.dep(str(stage.round - 1)) / "cleaned" if stage.round > 1 else None
    passed_through = before is not None and (stage.dep("teacher") / KEPT_ON).exists()
    with atomic(out) as folder:
        if before and passed_through:
            shutil.copytree(before, folder)
        else:
            faces = FaceSet.open(stage.dep("faces"))
            embeddings, recogniser = load_embeddings(stage.dep("teacher"))
            result = cast_round(
                faces,
                embeddings,
                read_roles(stage.dep("split")),
                stage.param("clean", CleanConfig),
                stage.round,
                Decisions.load(before / DECISIONS) if before else None,
                recogniser=recogniser,
                overrides=read_review(stage, faces).overrides,
            )
            result.decisions.save(folder / DECISIONS)
            histograms = {"histograms": result.calibration.histograms()}
            Findings(result.calibration.metrics(), histograms).save(folder / CALIBRATION)
    counts, calibration = Decisions.load(out / DECISIONS).counts(), Findings.load(out / CALIBRATION)
    metrics = prefixed("faces", counts) | prefixed("calibration", calibration.metrics)
    stage.record(metrics, **({} if passed_through else calibration.details))
