"""Stop unless the cleaned dataset meets expectations."""

from facewright.quality.statistics import clean_statistics
from facewright.tasks.dataset import Dataset
from facewright.tasks.gates import enforce
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    statistics = clean_statistics(dataset.faces, dataset.decisions, dataset.roles)
    enforce(stage, "clean", statistics, "out/dataset/decisions.csv gives each photo's fate.")
