"""PReLU with a vectorised backward pass. On a CPU, torch's own takes a fifth of a ResNet's step."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function


class _OnCpu(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(features, slopes)
        return torch.prelu(features, slopes)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        [gradient], (features, slopes) = gradients, ctx.saved_tensors
        to_slopes = features.clamp_max(0).mul_(gradient).sum((0, 2, 3)).sum_to_size(slopes.shape)
        where_positive = torch.ops.aten.threshold_backward(gradient, features, 0)
        return where_positive.lerp_(gradient, slopes[:, None, None]), to_slopes


def prelu(features: Tensor, slopes: Tensor) -> Tensor:
    """Scale what is negative, by one slope or by one for each channel."""
    function = _OnCpu.apply if features.is_cpu and features.dim() == 4 else torch.prelu
    scaled: Tensor = function(features, slopes.to(features.dtype))
    return scaled


class PReLU(nn.PReLU):
    """In eval mode it is torch's own, which the ONNX exporter knows."""

    def forward(self, features: Tensor) -> Tensor:
        """Scale what is negative."""
        return prelu(features, self.weight) if self.training else super().forward(features)
