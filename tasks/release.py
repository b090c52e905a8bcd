"""Publish the candidate under fresh ids if it passed the audit, or withhold it."""

from facewright.data.faceset import FaceSet
from facewright.deid.release import write_release
from facewright.files import write_text
from facewright.reports.findings import Findings
from facewright.tasks.stage import StageRun
from facewright.workspace.settings import ReleaseConfig


def run(stage: StageRun) -> None:
    config, audit = stage.param("release", ReleaseConfig), Findings.load(stage.dep("audit"))
    verdict, reasons = audit.details["verdict"], audit.details["reasons"]
    if verdict == "passed" or (verdict == "inconclusive" and config.allow_inconclusive):
        candidate = FaceSet.open(stage.dep("candidate"))
        faces = len(
            write_release(candidate, stage.key(config.key_fingerprint), stage.out("release"))
        )
    else:
        faces = 0
        lines = [f"No faces were released: the privacy audit's verdict is {verdict}.", *reasons]
        write_text(stage.out("release") / "WITHHELD.txt", "\n".join(lines) + "\n")
    stage.record({"released": int(faces > 0), "faces": faces})
