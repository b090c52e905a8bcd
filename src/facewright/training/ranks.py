"""The processes that train one model together. A lone process is the case of one rank."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor

from facewright.config import Device
from facewright.errors import UserError
from facewright.progress import progress
from facewright.training.heartbeat import heartbeat

Value = TypeVar("Value")

# The heartbeat finds ranks that are gone, so this need only end a deadlock among living ones.
_PATIENCE = timedelta(hours=2)


def part(total: int, index: int, parts: int) -> slice:
    """Give one of several consecutive parts, whose sizes differ by at most one."""
    return slice(total * index // parts, total * (index + 1) // parts)


@dataclass(frozen=True)
class Ranks:
    """This process's place among the others. All must make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    devices: dist.ProcessGroup | None = None
    """Carries tensors on the training device."""
    hosts: dist.ProcessGroup | None = None
    """Carries small messages, without waiting for a GPU."""

    @property
    def first(self) -> bool:
        """Whether this is the rank that writes, logs and shows progress."""
        return self.rank == 0

    def own(self, total: int) -> slice:
        """Give this rank's part of `total` items."""
        return part(total, self.rank, self.size)

    def sum(self, values: Tensor) -> Tensor:
        """Add over the ranks, in place."""
        if self.size > 1:
            dist.all_reduce(values, group=self.devices)
        return values

    def max(self, values: Tensor) -> Tensor:
        """Take the largest over the ranks, in place."""
        if self.size > 1:
            dist.all_reduce(values, dist.ReduceOp.MAX, group=self.devices)
        return values

    def any(self, flag: bool) -> bool:
        """Say whether any rank's flag is set."""
        flags = torch.tensor([float(flag)])
        if self.size > 1:
            dist.all_reduce(flags, group=self.hosts)
        return bool(flags)

    def collect(self, value: Value) -> list[Value]:
        """Give every rank's small value, in order of rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.hosts)
        return values

    def of_first(self, value: Value) -> Value:
        """Give the first rank's value."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, 0, group=self.hosts)
        return values[0]

    def progress(
        self, description: str, total: int, unit: str
    ) -> AbstractContextManager[Callable[[int], None]]:
        """Show progress on the first rank alone."""
        return progress(description, total, unit) if self.first else nullcontext(lambda _: None)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait until every rank has done this block, and raise one rank's UserError on all."""
        message = None
        try:
            yield
        except UserError as error:
            message = str(error)
        if messages := [message for message in self.collect(message) if message is not None]:
            raise UserError(messages[0])


def select_device(device: Device) -> None:
    """Make `cuda` mean this rank's GPU, or refuse if it has none."""
    if device == "cpu":
        return
    if not torch.cuda.is_available():
        raise UserError(
            "device is cuda, but torch finds no GPU. Install a CUDA build of torch on a machine "
            "that has one, or set device=cpu."
        )
    index = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
    if index >= (gpus := torch.cuda.device_count()):
        raise UserError(
            f"Process {index} of this node has no GPU of its own: torch finds {gpus}. "
            "Start one process for each GPU."
        )
    torch.cuda.set_device(index)


@contextmanager
def _group(backend: str) -> Iterator[dist.ProcessGroup]:
    group = cast(dist.ProcessGroup, dist.new_group(backend=backend, timeout=_PATIENCE))
    try:
        yield group
    except BaseException:
        group.abort()  # Closing it would wait for collectives that the others may never finish.
        raise
    dist.destroy_process_group(group)


@contextmanager
def join(device: Device) -> Iterator[Ranks]:
    """Meet the other ranks, if torch.distributed is initialised or torchrun started this one."""
    select_device(device)
    if not dist.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        # It stays until exit, as a second rendezvous would find the first one's keys.
        dist.init_process_group("gloo", timeout=_PATIENCE)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    if not dist.is_initialized() or dist.get_world_size() == 1:
        yield Ranks()
        return
    dist.barrier()  # Ranks may arrive minutes apart, which the heartbeat would not allow.
    backend = "nccl" if device == "cuda" else "gloo"
    with heartbeat(), _group("gloo") as hosts, _group(backend) as devices:
        ranks = Ranks(dist.get_rank(), dist.get_world_size(), devices, hosts)
        yield ranks
        dist.barrier(hosts)
