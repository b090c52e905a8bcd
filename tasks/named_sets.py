"""What the stages of named test sets share, and the sets' people for the stages that avoid them."""

from pathlib import Path

from facewright.cleaning.named_overlap import Protected
from facewright.data.faceset import FaceSet
from facewright.evaluation.config import EvaluateConfig, Pooling
from facewright.evaluation.result import RESULT, Result
from facewright.files import atomic
from facewright.ingest.embeddings import embed_faces, load_embeddings
from facewright.tasks.dataset import MODEL
from facewright.tasks.stage import StageRun
from facewright.testsets.prepared import PreparedSet
from facewright.testsets.scoring import score_prepared
from facewright.workspace.layout import PREPARED, TEST_SETS


def set_name(stage: StageRun) -> str:
    return stage.state.name.partition("@")[2]


def _prepared_sets(stage: StageRun) -> list[PreparedSet]:
    if TEST_SETS not in stage.state.deps:
        return []
    return list(map(PreparedSet, sorted(stage.dep("test_sets").glob(f"*/{PREPARED}"))))


def tested_people(stage: StageRun) -> list[FaceSet]:
    """Give a few faces of each person of each named set."""
    return [prepared.people for prepared in _prepared_sets(stage)]


def protected_from(stage: StageRun, teacher: Path) -> Protected | None:
    """Give those faces as the teacher in this folder sees them. The pack's view is stored."""
    parts, model = [], load_embeddings(teacher)[1]
    for prepared in _prepared_sets(stage):
        embeddings, pack = load_embeddings(prepared.folder)
        if pack != model:
            embeddings = embed_faces(prepared.people, teacher / MODEL, stage.workers)
        parts.append((embeddings, prepared.people))
    return Protected.of(parts)


def score_stage(stage: StageRun, model: Path) -> Result:
    """Score a model on the stage's set."""
    name, config = set_name(stage), stage.param("evaluate", EvaluateConfig)
    pooling = stage.param(f"pins.test_sets.{name}.pooling", Pooling)
    prepared = PreparedSet(stage.dep(PREPARED))
    result = score_prepared(prepared, model, pooling, config, stage.workers)
    result.about["test_set"] = name
    return result


def save_result(result: Result, out: Path) -> None:
    with atomic(out) as folder:
        result.save(folder / RESULT)
