"""Partial FC (An et al., 2022): each step scores, and changes, only a sample of the centres."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer


class PartialFC(nn.Module):
    """A centre for each class. Their gradient is sparse, with a row for each one sampled."""

    def __init__(self, centres: Tensor, sample_rate: float) -> None:
        super().__init__()
        self.centres = nn.Parameter(centres)
        self._sample_size = math.ceil(sample_rate * len(centres))

    def sample(self, labels: Tensor) -> Tensor:
        """Choose the classes in `labels` and random others, at least one, in ascending order."""
        priority = torch.rand(len(self.centres), device=labels.device)
        priority[labels] = 2
        size = min(max(self._sample_size, len(torch.unique(labels)) + 1), len(self.centres))
        return priority.topk(size, sorted=False).indices.sort().values

    def forward(self, embeddings: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Give (faces, sampled) cosines, and the column of each face's own class."""
        classes = self.sample(labels)
        centres = F.embedding(classes, self.centres, sparse=True)
        # bf16 steps by 0.004 near 1, which is too coarse for the cosines of a narrow cone.
        with torch.autocast(embeddings.device.type, enabled=False):
            cosines = F.normalize(embeddings.float()) @ F.normalize(centres).T
        return cosines, torch.searchsorted(classes, labels)


class RowSGD(Optimizer):
    """SGD in which a row with no gradient stands still: no momentum, no weight decay."""

    def __init__(self, rows: Tensor, lr: float, momentum: float, weight_decay: float) -> None:
        super().__init__([rows], {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.state[rows]["velocity"] = torch.zeros_like(rows)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        [rows] = group["params"]
        gradient = rows.grad.coalesce()
        [sampled] = gradient.indices()
        weights, velocities = rows[sampled], self.state[rows]["velocity"]
        velocity = velocities[sampled].mul_(group["momentum"]).add_(gradient.values())
        velocities[sampled] = velocity.add_(weights, alpha=group["weight_decay"])
        rows[sampled] = weights.sub_(velocity, alpha=group["lr"])
