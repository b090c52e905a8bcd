"""What the two validation stages share."""

from facewright.errors import UserError
from facewright.files import write_text
from facewright.quality.config import Column, Rule
from facewright.quality.data_docs import artifacts
from facewright.quality.drift import Profile
from facewright.quality.gate import run_gate
from facewright.quality.manifest import StoredFaces
from facewright.quality.measures import Measures
from facewright.tasks.stage import StageRun
from facewright.workspace.baseline import Allowances


def stored_faces(stage: StageRun) -> StoredFaces:
    return StoredFaces(stage.dep("faces"), stage.dep("attributes"))


def declared_columns(stage: StageRun) -> dict[str, Column]:
    return stage.param("quality.columns", dict[str, Column])


def baseline(stage: StageRun, gate: str) -> Profile | None:
    return stage.param("pins.baseline", Allowances).statistics.get(gate)


def enforce(stage: StageRun, gate: str, measures: Measures, context: str) -> None:
    """Record the checks, and open the gate unless a blocking one failed and was not waived."""
    rules = stage.param(f"quality.{gate}", dict[str, Rule | None])
    data, waivers = stage.state.deps, stage.param("pins.baseline", Allowances).waivers.get(gate, [])
    waived = {name for waiver in waivers if waiver.data == data for name in waiver.statistics}
    outcome = run_gate(gate, measures, rules, declared_columns(stage)).waiving(waived)
    for name, content in artifacts(outcome).items():
        stage.tracker.log_file(name, content)
    stage.record(outcome.metrics(), checks=[check.to_json() for check in outcome.checks], data=data)
    if failed := outcome.having("failed"):
        rules_broken = "".join(f"\n  {check}" for check in failed)
        if any(check.statistic.endswith(("_change", "drift")) for check in failed):
            context += " If the data was meant to change, run `facewright accept`."
        raise UserError(
            f"The {gate} data failed its gate:{rules_broken}\n{context} Fix the source or its "
            f"labels, or change the rule under quality.{gate} in conf/config.yaml. To let this "
            "version of the data through: facewright accept --waive --reason TEXT"
        )
    # Later stages depend on this and not on the results, so a changed rule alone reruns no more.
    write_text(stage.out(gate), "passed\n")
