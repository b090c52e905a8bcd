"""Stop unless the ingested faces meet expectations."""

from facewright.quality.raw import measure_raw
from facewright.tasks.gates import baseline, declared_columns, enforce, stored_faces
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    stored = stored_faces(stage)
    measures, _ = measure_raw(stored, declared_columns(stage), baseline(stage, "raw"))
    context = (
        "out/faces/manifest.parquet gives each input's path and any reason for dropping it; "
        "its rows count from 0. `facewright validate SHEET` shows a sheet's bad values."
    )
    enforce(stage, "raw", measures, context)
