"""Where work runs. None of this is a param of a stage."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from facewright.config import Config
from facewright.device import DeviceChoice
from facewright.errors import UserError

# These reach a node's command line, which ssh passes through a shell.
Host = Annotated[str, Field(pattern=r"^\w[\w.@:-]*$")]
Program = Annotated[str, Field(pattern=r"^[\w/~][\w/.+-]*$")]
Remote = Annotated[str, Field(pattern=r"^(s3://[\w.-]+|/[\w.=+-]+)(/[\w.=+-]*)*$")]


def require_remote(remote: str | None) -> str:
    if remote is None:
        raise UserError(
            "storage.remote: not set, and training on other machines needs a place that they "
            "share with this one. Set it to s3://BUCKET/PREFIX, or a folder that they all mount."
        )
    return remote


class ComputeConfig(Config):
    device: DeviceChoice = "auto"
    """Where this machine runs models: `auto`, `cpu`, or `cuda`, an error without a GPU."""
    workers: int | None = Field(default=None, ge=1)
    """Processes for detection, embedding and generation; null for one per core, or 4 per GPU."""
    retries: int = Field(default=2, ge=0)
    """Further attempts at a stage that crashed. A mistake in the data is never retried."""
    launcher: Literal["local", "command", "slurm", "ray"] = "local"
    """What starts training. All but `local` need `storage.remote`."""
    nodes: int = Field(default=1, ge=1, le=1024)
    """Machines to ask Slurm or Ray for."""
    ranks: int | None = Field(default=None, ge=1, le=64)
    """Training processes on each node; null for one per GPU, and for one on a CPU or on Ray."""
    cores: int = Field(default=1, ge=1)
    """Cores that Slurm or Ray reserves for each rank."""
    restarts: int = Field(default=3, ge=0)
    """How often the nodes start again from the checkpoint after losing a process."""
    wait_seconds: float = Field(default=600, gt=0)
    """How long the nodes may take to appear. Time in Slurm's queue does not count."""
    python: Program | None = None
    """The interpreter on the nodes, for `command` and `slurm`; null for this one's path."""
    hosts: tuple[Host, ...] = ()
    """For `command`: the nodes."""
    command: tuple[str, ...] = Field(
        default=("ssh", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=10", "{host}"),
        min_length=1,
    )
    """For `command`: what runs the words that follow it on `{host}`, and waits for them."""
    sbatch: tuple[str, ...] = ()
    """For `slurm`: further options of sbatch, such as `--partition=gpu`."""
    script: str | None = None
    """For `slurm`: a batch script that prepares the nodes, like infra/agents.sbatch."""
    address: str = Field(default="auto", min_length=1)
    """For `ray`: the head's HOST:PORT, or `auto` for RAY_ADDRESS or this machine's cluster."""

    @model_validator(mode="after")
    def _nodes_are_stated(self) -> Self:
        if self.launcher == "command" and not self.hosts:
            raise ValueError("the launcher `command` needs its nodes: compute.hosts=[a,b]")
        if self.launcher == "command" and self.nodes not in (1, len(self.hosts)):
            raise ValueError("compute.hosts decides the number of nodes: leave compute.nodes out")
        if self.launcher == "local" and (self.nodes > 1 or self.hosts):
            raise ValueError("several nodes need compute=ssh, compute=slurm or compute=ray")
        return self

    @property
    def node_count(self) -> int:
        return len(self.hosts) if self.launcher == "command" else self.nodes


@dataclass(frozen=True)
class Site:
    """Where one job runs, and where it keeps what must outlive a crash."""

    compute: ComputeConfig
    remote: str | None
    owner: str
    """An opaque name of the workspace, under which its jobs share shards."""
    name: str
    """The job's name within the workspace. Starting it drops checkpoints under other keys."""
    key: str
    """A hash of the job's inputs."""
    folder: Path
    """A folder on this machine, for this key alone. The caller deletes it afterwards."""
    keep_shards: bool = True
    """Whether the remote and the nodes keep the shards for the owner's next job."""
