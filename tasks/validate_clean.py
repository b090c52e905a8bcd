"""Stop unless the cleaned dataset meets expectations."""

from facewright.quality.cleaned import measure_cleaned
from facewright.tasks.dataset import DECISIONS
from facewright.tasks.gates import baseline, declared_columns, enforce, stored_faces
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    measures, _ = measure_cleaned(
        stored_faces(stage),
        stage.dep("dataset") / DECISIONS,
        stage.dep("split"),
        declared_columns(stage),
        baseline(stage, "clean"),
    )
    context = (
        "The rows of out/faces/manifest.parquet count from 0, and out/dataset/decisions.csv "
        "gives each photo's fate."
    )
    enforce(stage, "clean", measures, context)
