"""Score the recogniser on a named test set, and look for that set's people among its own."""

from facewright.cleaning.overlap import count_removed
from facewright.cleaning.split import Role
from facewright.evaluation.result import RESULT, Result
from facewright.reports.benchmarks import result_tables
from facewright.tasks.dataset import MODEL, Dataset
from facewright.tasks.named_sets import save_result, score_stage
from facewright.tasks.stage import StageRun
from facewright.testsets.prepared import PreparedSet
from facewright.testsets.remaining import count_remaining
from facewright.workspace.layout import PREPARED


def run(stage: StageRun) -> None:
    dataset, model = Dataset.open(stage), stage.dep("model") / MODEL
    training = dataset.cleaned(dataset.verified(Role.TRAIN))
    people = PreparedSet(stage.dep(PREPARED)).people
    overlap = count_removed(dataset.decisions, people.identities)
    overlap |= count_remaining(training, people, model, stage.workers)
    result = score_stage(stage, model).with_overlap(overlap)
    save_result(result, stage.out("trained"))
    shown = {"Trained model": result, "Pack": Result.load(stage.dep("pack") / RESULT)}
    records = {name: one.to_record() for name, one in shown.items()}
    stage.record(result.metrics(), results=records, tables=result_tables(shown))
