"""Measure how often the candidate's faces are traced to the real people."""

from pathlib import Path

import numpy as np

from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.ingest.embeddings import load_embeddings
from facewright.privacy.audit import Case, audit_release
from facewright.privacy.config import ATTACKER, SCRATCH, AuditConfig
from facewright.privacy.inspection import Paired
from facewright.privacy.judges import Judge
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun


def _judges(stage: StageRun) -> list[Judge]:
    scratch = f"{stage.param('judge.backbone', str)}, trained here from random weights"
    tuned = "a recogniser trained on the training people's original, released and blanked faces"
    return [
        *(
            Judge(name, "independent", pack.recogniser, f"the recogniser {Path(pack.name).name}")
            for name, pack in stage.judging_packs().items()
        ),
        Judge(SCRATCH, "independent", stage.dep("judge") / MODEL, scratch, trained_here=True),
        Judge(ATTACKER, "attacker", stage.dep("attacker") / MODEL, tuned, trained_here=True),
    ]


def run(stage: StageRun) -> None:
    dataset = Dataset.open(stage)
    kept, identities = dataset.decisions.kept, dataset.decisions.identities
    case = Case(
        Paired.of(dataset.cleaned(kept), FaceSet.open(stage.dep("candidate"))),
        load_embeddings(stage.dep("teacher"))[0][kept],
        ~np.isin(identities[kept], identities[dataset.verified(Role.TRAIN)]),
        stage.pack(),
        stage.dep("generator"),
        is_rotation=stage.param("candidate.identity", str) == "rotation",
    )
    audit = audit_release(case, _judges(stage), stage.param("audit", AuditConfig), stage.workers)
    licences = [pack.licences[-1] for pack in stage.judging_packs().values()]  # the recognisers'
    stage.record(audit.metrics(), licences=licences, **audit.to_json())
