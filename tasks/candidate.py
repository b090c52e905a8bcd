"""Give each person in the cleaned dataset a new face."""

from facewright.deid.candidate import make_candidate
from facewright.tasks.dataset import Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    candidate = make_candidate(
        dataset.cleaned(dataset.decisions.kept),
        stage.dep("generator"),
        stage.key(stage.param("release.key_fingerprint", str)),
        stage.out("candidate"),
        stage.workers,
    )
    stage.record({"faces": len(candidate)})
