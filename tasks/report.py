"""Write the report, with faces and without, and the gallery."""

from facewright.cleaning.decisions import Decisions
from facewright.data.faceset import FaceSet
from facewright.files import atomic, write_text
from facewright.reports.gallery import Gallery, closest_calls, release_sample
from facewright.reports.page import render_reports
from facewright.reports.review_pages import write_review
from facewright.reports.summary import PRIVATE_REPORT, REVIEW, SHAREABLE_REPORT
from facewright.reports.tested_people import with_tested_people
from facewright.tasks.choices import read_review
from facewright.tasks.dataset import DECISIONS
from facewright.tasks.named_sets import tested_people
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import load_findings

_NEXT_STEP = "Put the file in place of the workspace's inputs/choices.csv, and run facewright run."


def run(stage: StageRun) -> None:
    about = stage.state.params["pins.report"]
    findings = load_findings(stage.dep("metrics"), about["stages"])
    faces, decisions = (
        FaceSet.open(stage.dep("faces")),
        Decisions.load(stage.dep("dataset") / DECISIONS),
    )
    released = findings["release"].metrics["released"]
    gallery = Gallery(
        closest_calls(faces.manifest, decisions),
        faces.encoded,
        release_sample(FaceSet.open(stage.dep("release"))) if released else [],
    )
    tested = tested_people(stage)
    gallery = with_tested_people(gallery, decisions, tested)
    shareable, private = render_reports(findings, about, [None, gallery])
    with atomic(stage.out("report")) as folder:
        write_text(folder / SHAREABLE_REPORT, shareable)
        write_text(folder / PRIVATE_REPORT, private)
        review = read_review(stage, faces, tested)
        write_review(folder / REVIEW, gallery, review, faces.manifest, _NEXT_STEP)
