"""Muon (Jordan et al., 2024): momentum, made orthogonal. torch's own takes no convolutions."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim import Optimizer

_MOMENTUM = 0.9
_ITERATIONS = 4
_QUINTIC = (3.4445, -4.775, 2.0315)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1 by Newton-Schulz steps, and keep the singular vectors."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


class Muon(Optimizer):
    """For weights of two or more dimensions. `precision` is that of the orthogonalisation."""

    def __init__(
        self, weights: Iterable[Tensor], lr: float, weight_decay: float, precision: torch.dtype
    ) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weights in group["params"]:
            state = self.state[weights]
            if not state:
                state["velocity"] = torch.zeros_like(weights)
            velocity = state["velocity"].lerp_(weights.grad, 1 - _MOMENTUM)
            ahead = weights.grad.lerp(velocity, _MOMENTUM).to(self._precision)
            change = orthogonalise(ahead.flatten(1)).reshape(weights.shape)
            weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(change, alpha=group["lr"])
