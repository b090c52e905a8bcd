"""What a schedule runs, and when."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from pydantic import ValidationError

from facewright.config import Config
from facewright.errors import UserError

READY_MADE: dict[str, dict[str, Any]] = {
    "nightly": {
        "cron": "0 2 * * *",
        "stages": ["validate_clean"],
        "settings": ["teachers=current"],
    },
    "weekly": {"cron": "0 4 * * 0", "stages": [], "settings": []},
}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Job(Config):
    """The parameters of a scheduled run."""

    version: Literal[1] = 1
    stages: list[str]
    settings: list[str]
    on_new_data: bool = False
    retry_seconds: list[float]
    """The wait before each further attempt, after a fault that may pass."""


def duration(option: str, text: str, least: timedelta) -> timedelta:
    if not (parts := re.fullmatch(rf"([0-9]{{1,5}})([{''.join(_UNITS)}])", text)):
        raise UserError(f"{option} {text}: not a duration. Write it as 90s, 15m, 6h, 2d or 1w.")
    if (length := timedelta(**{_UNITS[parts[2]]: int(parts[1])})) < least:
        raise UserError(f"{option} {text}: too short. The least is {least.total_seconds():.0f}s.")
    return length


@dataclass(frozen=True)
class Timetable:
    name: str
    job: Job
    cron: str | None
    every: str | None
    timezone: str
    pool: str
    notify: str | None
    dead_after: timedelta

    def prefect_schedule(self) -> CronSchedule | IntervalSchedule | None:
        try:
            if self.cron is not None:
                return CronSchedule(cron=self.cron, timezone=self.timezone)
            if self.every is not None:
                interval = duration("--every", self.every, timedelta(minutes=1))
                return IntervalSchedule(interval=interval, timezone=self.timezone)
        except ValidationError as error:
            if any(problem["loc"] == ("cron",) for problem in error.errors()):
                raise UserError(
                    f"--cron {self.cron}: not a cron expression. Give minute, hour, day, month "
                    'and weekday in quotes, as in "0 2 * * *".'
                ) from None
            raise UserError(
                f"--timezone {self.timezone}: unknown. Give a name such as Europe/Berlin."
            ) from None
        return None

    def describe(self) -> str:
        what = " ".join(["run", *self.job.stages, *self.job.settings])
        when = f"at `{self.cron}` ({self.timezone})" if self.cron else f"every {self.every}"
        when = when if self.cron or self.every else "on request"
        return f"`{what}` {when}" + ", if there is new data" * self.job.on_new_data
