"""Exchanges between ranks that gradients flow through, and data-parallel copies of a network."""

import warnings
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.autograd import Function
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel

from facewright.training.config import RunConfig
from facewright.training.ranks import Ranks, part


class _Gather(Function):
    """Both collectives need equal parts, so a shorter part travels with a spare row."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, total: int, ranks: Ranks) -> Tensor:
        width = -(-total // ranks.size)
        spans = [part(total, rank, ranks.size) for rank in range(ranks.size)]
        rows = [
            r * width + i for r, span in enumerate(spans) for i in range(span.stop - span.start)
        ]
        ctx.rows = torch.tensor(rows).to(own.device, non_blocking=True)
        ctx.ranks, ctx.width, ctx.count = ranks, width, len(own)
        padded = own.new_zeros(width, own.shape[1])
        padded[: len(own)] = own
        gathered = own.new_empty(ranks.size * width, own.shape[1])
        dist.all_gather_single(gathered, padded, group=ranks.devices)
        return gathered[ctx.rows]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        [gradient] = gradients
        padded = gradient.new_zeros(ctx.ranks.size * ctx.width, gradient.shape[1])
        padded.index_copy_(0, ctx.rows, gradient)
        own = gradient.new_empty(ctx.width, gradient.shape[1])
        dist.reduce_scatter_single(own, padded, group=ctx.ranks.devices)
        # DDP will average the ranks' gradients, where the chain rule adds them.
        return own[: ctx.count] * ctx.ranks.size, None, None


class _Sum(Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, ranks: Ranks) -> Tensor:
        ctx.ranks = ranks
        return ranks.sum(own.clone())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.ranks.sum(gradients[0].clone()), None


def gather_rows(own: Tensor, total: int, ranks: Ranks) -> Tensor:
    """Join every rank's part of a (total, dim) matrix that a replicated network has computed."""
    if ranks.size == 1:
        return own
    whole: Tensor = _Gather.apply(own, total, ranks)  # type: ignore[no-untyped-call]
    return whole


def sum_over_ranks(own: Tensor, ranks: Ranks) -> Tensor:
    """Add the ranks' values, for each of them to use on its own shard."""
    total: Tensor = _Sum.apply(own, ranks)  # type: ignore[no-untyped-call]
    return total


def replicate(network: nn.Module, config: RunConfig, ranks: Ranks) -> nn.Module:
    """Wrap a placed network, so that ranks average its gradients during the backward pass."""
    if ranks.size == 1:
        return network
    # DDP compares the strides of axes of length one, which mean nothing.
    warnings.filterwarnings("ignore", r"(?s)Grad strides do not.*sizes\(\) = \[\d+, \d+, 1, 1\]")
    replica = DistributedDataParallel(
        network,
        process_group=ranks.devices,
        forward_sync_buffers=False,
        gradient_as_bucket_view=True,
    )
    if config.precision == "fp32":
        return replica
    hooks = {"bf16": default_hooks.bf16_compress_hook, "fp16": default_hooks.fp16_compress_hook}

    # DDP knows the bf16 hook by its name and refuses it on gloo, which can carry bf16.
    def in_half(
        group: dist.ProcessGroup,
        bucket: dist.GradBucket,  # type: ignore[name-defined]
    ) -> torch.futures.Future[Tensor]:
        return hooks[config.precision](group, bucket)

    replica.register_comm_hook(ranks.devices, in_half)
    return replica
