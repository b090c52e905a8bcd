"""Stop unless the ingested faces meet expectations."""

from facewright.data.faceset import FaceSet
from facewright.quality.statistics import raw_statistics
from facewright.tasks.gates import enforce
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    faces = FaceSet.open(stage.dep("faces"))
    dropped = "".join(f", {count:,} {reason}" for reason, count in faces.dropped().items())
    context = (
        f"Of {len(faces.manifest):,} inputs, {len(faces):,} gave a face{dropped}; "
        "out/faces/manifest.parquet lists each."
    )
    enforce(stage, "raw", raw_statistics(faces), context)
