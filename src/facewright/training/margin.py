"""Margin softmaxes over classes that are sharded over ranks: ArcFace, CosFace and AdaFace."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd import Function

from facewright.training.collectives import sum_over_ranks
from facewright.training.config import TrainConfig
from facewright.training.ranks import Ranks

_TINY = 1e-7
_NEVER = -1e4
"""A logit whose exponential is zero beside any real one. Infinity would breed NaN."""
_QUALITY_SPREAD = 3.0
_QUALITY_MOMENTUM = 0.01


def _split(targets: Tensor) -> tuple[Tensor, Tensor]:
    """Give (faces, 1) columns that are safe to index with, and whether each is on this rank."""
    return targets.clamp_min(0)[:, None], targets[:, None] >= 0


class _Rivals(Function):
    """From each rank's columns to three (faces,) vectors that are the same on every rank.

    They are the cosine to a face's own class, and the log-sum-exp and the largest of the other
    classes' logits. It keeps one matrix for the backward pass, which needs no exchange.
    """

    @staticmethod
    def forward(
        ctx: Any, cosines: Tensor, targets: Tensor, scale: float, ceiling: float, ranks: Ranks
    ) -> tuple[Tensor, Tensor, Tensor]:
        columns, here = _split(targets)
        own = cosines.gather(1, columns) * here
        logits = cosines * scale
        if ceiling < 1:
            logits.masked_fill_(cosines > ceiling, _NEVER)
        logits.scatter_(1, columns, logits.gather(1, columns).masked_fill_(here, _NEVER))
        top = ranks.max(logits.amax(1))
        # The floor keeps clear of subnormal numbers, on which a CPU is many times slower.
        weights = logits.sub_(top[:, None]).clamp_min_(-50).exp_()
        own, total = ranks.sum(torch.stack([own[:, 0], weights.sum(1)]))
        ctx.save_for_backward(weights, scale / total, columns, here)
        ctx.mark_non_differentiable(top)
        return own.clone(), top + total.log(), top

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None, None]:
        to_own, to_rivals, _ = gradients
        weights, factor, columns, here = ctx.saved_tensors
        gradient = weights.mul_((to_rivals * factor)[:, None])
        return gradient.scatter_add_(1, columns, to_own[:, None] * here), None, None, None, None


class MarginSoftmax(nn.Module):
    """A face's own class scores `scale * (cos(angle + arc) - cosine)`, for two margins.

    AdaFace (Kim et al., 2022) moves both by the face's quality, which it reads from the length of
    the embedding: a poor face that is also hard is given up, and a good one is stressed.
    """

    running_mean: Tensor
    running_std: Tensor
    running_count: Tensor

    def __init__(self, config: TrainConfig, ranks: Ranks) -> None:
        super().__init__()
        self._config, self._ranks = config, ranks
        for name in ("running_mean", "running_std", "running_count"):
            self.register_buffer(name, torch.zeros(()))

    def _quality(self, lengths: Tensor) -> Tensor:
        """Place each length among those of recent batches, from -1 to 1."""
        share = self.running_count.add_(1).reciprocal().clamp_min(_QUALITY_MOMENTUM)
        mean = self.running_mean.lerp_(lengths.mean(), share)
        spread = _QUALITY_SPREAD * (self.running_std.lerp_(lengths.std(), share) + 1e-3)
        return ((lengths - mean) / spread).clamp(-1, 1)

    def forward(self, cosines: Tensor, targets: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Give the mean loss and the accuracy of (faces, this rank's classes) cosines.

        `targets` holds each face's column, or -1 where another rank has its class.
        """
        config = self._config
        own, rivals, top = _Rivals.apply(  # type: ignore[no-untyped-call]
            cosines, targets, config.scale, config.interclass_filter, self._ranks
        )
        shift = config.adaptive_margin * self._quality(lengths.detach())
        arc = config.arc_margin - shift
        sine = (1 - own.square()).clamp_min(_TINY).sqrt()
        turned = own * arc.cos() - sine * arc.sin()
        # Past pi the cosine would rise again, and reward a face for leaving its centre.
        angle = own.detach().clamp(-1, 1).acos() + arc
        turned = torch.where(angle < math.pi, turned, own - 1 + arc.cos()).where(angle >= 0, 1)
        logit = config.scale * (turned - config.cosine_margin - config.adaptive_margin - shift)
        return F.softplus(rivals - logit).mean(), (config.scale * own > top).float().mean()


def open_cone(cosines: Tensor, targets: Tensor, ranks: Ranks) -> Tensor:
    """Stretch distances until faces are, on average, at right angles to other people's centres.

    Margins assume that they are. A network that was not trained with one can keep all its
    embeddings in a narrow cone, where no face meets the margin. The stretch is part of the
    gradient, so a network gains nothing by only widening its cone.
    """
    columns, here = _split(targets)
    distances = 1 - cosines
    to_others = distances.sum() - (distances.gather(1, columns) * here).sum()
    total, pairs = sum_over_ranks(torch.stack([to_others, distances.numel() - here.sum()]), ranks)
    mean: Tensor = total / pairs
    return 1 - distances / mean.clamp_min(_TINY)
