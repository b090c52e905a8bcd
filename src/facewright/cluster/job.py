"""One attempt at a job: its description, and the objects through which its processes talk.

Nothing here is a pickle, so that writing to the store does not let anyone run code on a node.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from facewright import __version__
from facewright.cluster.arguments import Call
from facewright.cluster.stores import Store
from facewright.config import Config, Device
from facewright.errors import UserError

_RUN_ON_NODES = ("cluster", "data", "deid", "evaluation", "models", "similarity", "training")


def code_version() -> str:
    """Give the version, with a hash that tells two checkouts of it apart."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for part in _RUN_ON_NODES:
        for file in sorted((package / part).rglob("*.py")):
            digest.update(file.read_bytes())
    return f"{__version__}+{digest.hexdigest()[:8]}"


class Transfer(Config):
    """Inputs that a node must fetch: each file's hash, by its name among the inputs."""

    owner: str
    shards_url: str
    shards: dict[str, str]
    others: dict[str, str]
    keep_shards: bool


class Job(Config):
    """All that a node needs to know, whatever started it and whatever it trains."""

    version: str
    call: Call
    inputs: Transfer | Path
    """What to fetch or, on the launching machine, the folder that holds it."""
    checkpoints_url: str
    device: Device
    nodes: int
    ranks: int | None
    restarts: int


class Result(BaseModel, ser_json_inf_nan="constants"):
    metrics: dict[str, int | float]
    files: dict[str, str]
    """The hash of each file that training wrote, by its path from where `out` is."""


@dataclass(frozen=True)
class Attempt:
    """The launcher writes `job.json` and renews `lease`. The nodes write the rest."""

    store: Store

    def job(self) -> Job:
        content = self.store.read("job.json")
        if content is None:
            raise UserError(
                f"{self.store.url}: there is no such job. It has ended, or this node reaches "
                "another store than the launcher does: check AWS_ENDPOINT_URL, or the mount."
            )
        if (wanted := json.loads(content)["version"]) != code_version():
            raise UserError(
                f"It has Facewright {code_version()}, and the job was launched from {wanted}. "
                "Install the same version on every node."
            )
        return Job.model_validate_json(content)

    def renew(self) -> None:
        self.store.write("lease", str(time.time_ns()).encode())

    def refuse(self, message: str) -> None:
        """End the job for good, with a message for the user."""
        self.store.write("refusal", message.encode())

    def report(self, step: int, values: dict[str, float]) -> None:
        self.store.write(f"reports/{time.time_ns()}", json.dumps([step, values]).encode())

    def take_reports(self) -> Iterator[tuple[int, dict[str, float]]]:
        reports = self.store / "reports"
        for name in reports.names():
            if content := reports.read(name):
                step, values = json.loads(content)
                yield step, values
            reports.delete(name)

    def result(self) -> Result | None:
        content = self.store.read("result.json")
        return None if content is None else Result.model_validate_json(content)
