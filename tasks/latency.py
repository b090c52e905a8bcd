"""Time detection to matching on one core, for the FRUITS track.

This is apart from `evaluate` because a timing differs on every run, and nothing else there does.
"""

import numpy as np

from facewright.cleaning.split import Role
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.latency import measure_latency
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset, config = Dataset.open(stage), stage.param("evaluate", EvaluateConfig)
    faces = dataset.cleaned(dataset.verified(Role.TEST))
    crops = faces.crops(np.arange(min(len(faces), config.latency_images)))
    pack = stage.pack()
    latency = measure_latency(pack, stage.dep("model") / MODEL, crops, config)
    beside = measure_latency(pack, pack.recogniser, crops, config).metrics()
    stage.record(latency.metrics(), cpu=latency.cpu, pinned=latency.pinned, pack=beside)
