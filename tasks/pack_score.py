"""Score the pack on a named test set. This is apart from `score`, so that it is done once."""

from facewright.tasks.named_sets import save_result, score_stage
from facewright.tasks.stage import StageRun
from facewright.testsets.remaining import unknown_overlap


def run(stage: StageRun) -> None:
    result = unknown_overlap(score_stage(stage, stage.pack().recogniser))
    save_result(result, stage.out("pack"))
    stage.record(result.metrics())
