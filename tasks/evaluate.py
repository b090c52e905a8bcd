"""Score the recogniser, and the pack beside it, on all pairs of the test people."""

from functools import partial
from pathlib import Path

import pyarrow as pa

from facewright.arrays import Embeddings
from facewright.attributes.columns import MARKS
from facewright.attributes.fruits import USED, paper_subsets
from facewright.attributes.table import read_attributes
from facewright.attributes.vocabulary import YES
from facewright.cleaning.overlap import count_removed
from facewright.cleaning.split import Role
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.masked import embed_masked
from facewright.evaluation.result import RESULT, Result
from facewright.files import atomic, sha256
from facewright.ingest.embeddings import embed_faces, load_embeddings
from facewright.reports.fruits import fruits_tables
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import prefixed


def score_held_out(
    dataset: Dataset,
    attributes: pa.Table,
    model: Path,
    config: EvaluateConfig,
    workers: int | None,
    embeddings: Embeddings | None = None,
) -> Result:
    """Score a model on the test people. `embeddings` are its vectors of all faces, if at hand."""
    tested = dataset.verified(Role.TEST)
    faces, masked = dataset.cleaned(tested), None
    embeddings = embed_faces(faces, model, workers) if embeddings is None else embeddings[tested]
    if config.synthetic_masks:
        masked = embed_masked(faces.store, faces.rows, faces.identities, model, workers)
    subsets, photos = paper_subsets(attributes.filter(tested)), faces.column("face_id").to_numpy()
    result = all_pairs(embeddings, faces.identities, config, subsets, photos=photos, masked=masked)
    result.about["recogniser"] = sha256(model)
    return result


def run(stage: StageRun) -> None:
    dataset, config = Dataset.open(stage), stage.param("evaluate", EvaluateConfig)
    attributes, pack = read_attributes(stage.dep("described")), stage.dep("teacher")
    score = partial(score_held_out, dataset, attributes, config=config, workers=stage.workers)
    results = {
        "trained": score(stage.dep("model") / MODEL),
        "pack": score(pack / MODEL, embeddings=load_embeddings(pack)[0]),
    }
    tested = dataset.verified(Role.TEST)
    people = dataset.decisions.identities[dataset.roles == Role.TEST]
    results["trained"] = results["trained"].with_overlap(count_removed(dataset.decisions, people))
    results["pack"] = results["pack"].with_overlap({})
    with atomic(stage.out("evaluation")) as folder:
        for name, result in results.items():
            result.save(folder / name / RESULT)
    attributes = attributes.filter(tested)
    marks = [x for x in attributes.column_names if MARKS.get(x) in USED]
    beside = {rate: error.value for rate, error in results["pack"].under("fnmr_at_fmr").items()}
    shown = {"Trained model": results["trained"], "Pack": results["pack"]}
    stage.record(
        results["trained"].metrics() | prefixed("pack_fnmr_at_fmr", beside),
        results={name: result.to_record() for name, result in shown.items()},
        tables=fruits_tables(shown),
        model_labelled=[MARKS[x] for x in marks if YES in attributes[x].unique().to_pylist()],
    )
