"""Publish the candidate under fresh ids if the audit or an opt-in allows, or withhold it."""

from facewright.data.faceset import FaceSet
from facewright.deid.release import write_release
from facewright.files import write_text
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import Findings
from facewright.workspace.opt_ins import OPT_IN_COMMAND, OptIns
from facewright.workspace.settings import ReleaseConfig


def run(stage: StageRun) -> None:
    config, audit = stage.param("release", ReleaseConfig), Findings.load(stage.dep("audit"))
    verdict, reasons = audit.details["verdict"], audit.details["reasons"]
    is_open = verdict == "inconclusive"
    opted_in = is_open and stage.param("pins.opt_ins", OptIns).covers(stage.state.deps)
    if verdict == "passed" or opted_in:
        candidate = FaceSet.open(stage.dep("candidate"))
        faces = len(
            write_release(candidate, stage.key(config.key_fingerprint), stage.out("release"))
        )
    else:
        faces = 0
        lines = [f"No faces were released: the privacy audit's verdict is {verdict}.", *reasons]
        lines += [f"To release them all the same: facewright {OPT_IN_COMMAND}"] * is_open
        write_text(stage.out("release") / "WITHHELD.txt", "\n".join(lines) + "\n")
    stage.record({"released": int(faces > 0), "faces": faces, "opted_in": int(opted_in)})
