"""How far a run has come, with the loss scale that fp16 has reached."""

from dataclasses import dataclass, field
from statistics import fmean

FIRST_LOSS_SCALE = 2.0**10
_STEPS_BEFORE_DOUBLING = 500


@dataclass
class Tally:
    """All of a run's state outside its networks and optimisers.

    The step alone gives the place in the schedule and in the data.
    """

    step: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    loss_scale: float = FIRST_LOSS_SCALE
    """What fp16 multiplies the loss by, so that small gradients do not round to zero."""
    steps_at_scale: int = 0
    unreported: list[dict[str, float]] = field(default_factory=list)
    """The values of each step since the last report."""
    reported: dict[str, float] = field(default_factory=dict)
    """The averages in the last report."""

    def count(self, values: dict[str, float] | None) -> None:
        """Add a step, with None for one that was skipped."""
        self.step += 1
        if values is None:
            self.skipped += 1
            self.skipped_in_a_row += 1
            self.loss_scale, self.steps_at_scale = max(self.loss_scale / 2, 1), 0
            return
        self.skipped_in_a_row = 0
        self.unreported.append(values)
        self.steps_at_scale += 1
        if self.steps_at_scale == _STEPS_BEFORE_DOUBLING:
            self.loss_scale, self.steps_at_scale = min(2 * self.loss_scale, 2.0**16), 0

    def report(self) -> None:
        """Average the steps since the last report, if any was taken."""
        if steps := self.unreported:
            self.reported = {name: fmean(step[name] for step in steps) for name in sorted(steps[0])}
            self.unreported = []
