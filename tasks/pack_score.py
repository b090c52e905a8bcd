"""Score the pack on a named test set. This is apart from `score`, so that it is done once."""

from facewright.tasks.named_sets import save_result, score_stage
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    result = score_stage(stage, stage.pack().recogniser).with_overlap({})
    save_result(result, stage.out("pack"))
    stage.record(result.metrics())
