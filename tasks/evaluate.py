"""Score the recogniser, and the pack beside it, on all pairs of the test people."""

from facewright.attributes.columns import MARKS
from facewright.attributes.fruits import USED, paper_subsets
from facewright.attributes.table import read_attributes
from facewright.attributes.vocabulary import YES
from facewright.cleaning.split import Role
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.masked import embed_masked
from facewright.evaluation.result import RESULT
from facewright.files import atomic, sha256
from facewright.ingest.embeddings import embed_faces, load_embeddings
from facewright.reports.findings import prefixed
from facewright.reports.fruits import fruits_tables
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    dataset, config = Dataset.open(stage), stage.param("evaluate", EvaluateConfig)
    tested = dataset.verified(Role.TEST)
    faces, attributes = dataset.cleaned(tested), read_attributes(stage.dep("described"))
    attributes = attributes.filter(tested)
    subsets, photos = paper_subsets(attributes), faces.column("face_id").to_numpy()
    trained, pack = stage.dep("model") / MODEL, stage.dep("teacher") / MODEL
    models = {
        "trained": (trained, embed_faces(faces, trained, stage.workers)),
        "pack": (pack, load_embeddings(pack.parent)[0][tested]),
    }
    results = {}
    with atomic(stage.out("evaluation")) as folder:
        for name, (model, embeddings) in models.items():
            masked = None
            if config.synthetic_masks:
                masked = embed_masked(
                    faces.store, faces.rows, faces.identities, model, stage.workers
                )
            result = all_pairs(
                embeddings, faces.identities, config, subsets, photos=photos, masked=masked
            )
            result.about["recogniser"] = sha256(model)
            result.save(folder / name / RESULT)
            results[name] = result
    marks = [x for x in attributes.column_names if MARKS.get(x) in USED]
    beside = {rate: error.value for rate, error in results["pack"].under("fnmr_at_fmr").items()}
    shown = {"Trained model": results["trained"], "Pack": results["pack"]}
    stage.record(
        results["trained"].metrics() | prefixed("pack_fnmr_at_fmr", beside),
        fruits={name: result.to_record() for name, result in shown.items()},
        tables=fruits_tables(shown),
        model_labelled=[MARKS[x] for x in marks if YES in attributes[x].unique().to_pylist()],
    )
