"""Partial FC (An et al., 2022): each rank holds a shard of the centres, and samples it each step.

The sampled rows are copied out, scored, and written back by `RowSGD`. No step reads, writes or
makes a gradient for any other row.
"""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function
from torch.optim import Optimizer

from facewright.arrays import IntArray

_MOMENTUM = 0.9
_VALUES_IN_CACHE = 2**18


def _blocks(rows: Tensor) -> list[slice]:
    """Cut rows into runs that stay in a CPU's cache through several operations."""
    size = max(_VALUES_IN_CACHE // rows[0].numel(), 1) if rows.is_cpu else len(rows)
    return [slice(start, start + size) for start in range(0, len(rows), size)]


class _Cosines(Function):
    """Unit embeddings against centres of any length, with no normalised copy of the centres."""

    @staticmethod
    def forward(ctx: Any, units: Tensor, centres: Tensor, rough: torch.dtype) -> Tensor:
        inverse = centres.norm(dim=1).clamp_min_(1e-12).reciprocal_()
        cosines = (units @ centres.T).mul_(inverse)
        ctx.save_for_backward(units, centres, inverse, cosines)
        ctx.rough = rough
        return cosines

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        units, centres, inverse, cosines = ctx.saved_tensors
        to_units, to_centres = torch.zeros_like(units), torch.empty_like(centres)
        units = units.to(ctx.rough)
        for block in _blocks(centres):
            scaled = gradients[0][:, block] * inverse[block]
            radial = (scaled * cosines[:, block]).sum(0).mul_(inverse[block])[:, None]
            scaled = scaled.to(ctx.rough)
            to_units += scaled @ centres[block].to(ctx.rough)
            to_centres[block].copy_(scaled.T @ units).addcmul_(centres[block], radial, value=-1)
        return to_units, to_centres, None


class RowSGD(Optimizer):
    """SGD on the rows last taken. The others stand still: no momentum, no weight decay."""

    def __init__(self, table: Tensor, lr: float, weight_decay: float, rough: torch.dtype) -> None:
        super().__init__([table], {"lr": lr, "weight_decay": weight_decay})
        self.table, self.velocity = table, torch.zeros_like(table, dtype=rough)
        self._copy = table.new_empty(0)

    def take(self, rows: Tensor) -> Tensor:
        """Copy out these distinct rows, as the parameter that the next step moves."""
        self._rows = rows
        taken = torch.index_select(self.table, 0, rows, out=self._copy.resize_(0)).detach()
        self.param_groups[0]["params"] = [taken.requires_grad_()]
        return taken

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        [taken] = group["params"]
        for block in _blocks(taken):
            rows, weights, velocity = self._rows[block], taken[block], taken.grad[block]
            velocity.add_(self.velocity.index_select(0, rows), alpha=_MOMENTUM)
            velocity.add_(weights, alpha=group["weight_decay"])
            self.velocity.index_copy_(0, rows, velocity.to(self.velocity.dtype))
            self.table.index_copy_(0, rows, weights.sub_(velocity, alpha=group["lr"]))


class PartialFC:
    """This rank's (classes, sub-centres, dim) centres, the first of which is class `first`.

    `rough` is the type of the momentum, and of the products in the backward pass.
    """

    def __init__(
        self,
        centres: Tensor,
        first: int,
        sample_rate: float,
        lr: float,
        weight_decay: float,
        rough: torch.dtype = torch.float32,
    ) -> None:
        self.optimiser = RowSGD(centres, lr, weight_decay, rough)
        self._centres, self._first, self._rough = centres, first, rough
        self._sample_size = math.ceil(sample_rate * len(centres))

    def _rows(self, labels: IntArray) -> IntArray:
        """Give each label's row in this shard, or -1."""
        rows = labels - self._first
        return np.where((rows >= 0) & (rows < len(self._centres)), rows, -1)

    def _on_device(self, rows: IntArray) -> Tensor:
        return torch.from_numpy(rows).to(self._centres.device, non_blocking=True)

    def sample(self, labels: IntArray) -> Tensor:
        """Choose a step's rows, in order: those of `labels`, and random others, at least one.

        Every rank knows the whole step's labels on its host, so none waits for its device here.
        """
        rows = self._rows(labels)
        wanted = np.unique(rows[rows >= 0])
        size = min(max(self._sample_size, len(wanted) + 1), len(self._centres))
        priority = torch.rand(len(self._centres), device=self._centres.device)
        priority.index_fill_(0, self._on_device(wanted), 2)
        self._sampled = priority.topk(size, sorted=False).indices.sort().values
        self._taken = self.optimiser.take(self._sampled)
        return self._sampled

    def score(self, embeddings: Tensor, labels: IntArray) -> tuple[Tensor, Tensor]:
        """Give (faces, sampled) cosines, and the column of each face's class, or -1."""
        classes, sub_centres, dim = self._taken.shape
        units, centres = F.normalize(embeddings), self._taken.view(-1, dim)
        cosines = _Cosines.apply(units, centres, self._rough)  # type: ignore[no-untyped-call]
        if sub_centres > 1:
            cosines = cosines.view(-1, classes, sub_centres).max(2).values
        rows = self._on_device(self._rows(labels))
        return cosines, torch.searchsorted(self._sampled, rows).masked_fill_(rows < 0, -1)
