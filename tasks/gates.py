"""What the two validation stages share."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from facewright.errors import UserError
from facewright.files import write_text
from facewright.quality.config import Rule
from facewright.quality.gate import run_gate
from facewright.tasks.stage import StageRun


def enforce(stage: StageRun, gate: str, statistics: Mapping[Any, float], context: str) -> None:
    """Record the checks, and open the gate unless a blocking one failed."""
    rules = stage.param(f"quality.{gate}", dict[str, Rule])
    checks = run_gate(gate, statistics, rules)
    results = [asdict(check) | {"text": str(check)} for check in checks]
    stage.tracker.log_file("expectations.json", json.dumps(results, indent=1).encode())
    failed = [check for check in checks if not check.passed]
    stage.record({**statistics, "failed_checks": len(failed)}, checks=results)
    if blocking := [str(check) for check in failed if check.blocking]:
        raise UserError(
            f"The {gate} data failed its gate: {'; '.join(blocking)}. {context} "
            f"Fix the source, or change the rule under quality.{gate} in conf/config.yaml."
        )
    # Later stages depend on this and not on the results, so a changed rule alone reruns no more.
    write_text(stage.out(gate), "passed\n")
