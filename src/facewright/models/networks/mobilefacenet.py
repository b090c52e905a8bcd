"""MobileFaceNet (Chen et al., 2018)."""

from collections.abc import Sequence

from torch import nn

from facewright.models.networks.layers import Residual, conv, global_depthwise
from facewright.models.networks.prelu import PReLU


def _bottleneck(inputs: int, hidden: int, outputs: int, stride: int) -> list[nn.Module]:
    return [
        *conv(inputs, hidden, 1),
        PReLU(hidden),
        *conv(hidden, hidden, 3, stride, groups=hidden),
        PReLU(hidden),
        *conv(hidden, outputs, 1),
    ]


def _stage(channels: int, hidden: int, depth: int) -> list[nn.Module]:
    return [Residual(_bottleneck(channels, hidden, channels, 1), []) for _ in range(depth)]


def mobilefacenet(depths: Sequence[int], width: int, dim: int) -> nn.Module:
    """Build the network. The paper's has `depths` (0, 4, 6, 2) and `width` 64.

    With no blocks in the first stage, a grouped convolution stands there instead.
    """
    first, second, third, fourth = depths
    return nn.Sequential(
        *conv(3, width, 3, stride=2),
        PReLU(width),
        *(_stage(width, 128, first) or [*conv(width, width, 3, groups=64), PReLU(width)]),
        *_bottleneck(width, 128, width, stride=2),
        *_stage(width, 128, second),
        *_bottleneck(width, 256, 2 * width, stride=2),
        *_stage(2 * width, 256, third),
        *_bottleneck(2 * width, 512, 2 * width, stride=2),
        *_stage(2 * width, 256, fourth),
        *global_depthwise(2 * width, dim),
    )
