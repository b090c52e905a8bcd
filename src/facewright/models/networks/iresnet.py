"""ArcFace's ResNet (Deng et al., 2019)."""

from collections.abc import Sequence

from torch import nn

from facewright.models.networks.layers import LAST_SIZE, Residual, conv, embedding
from facewright.models.networks.prelu import PReLU


def _block(inputs: int, outputs: int, stride: int) -> nn.Module:
    branch = [
        nn.BatchNorm2d(inputs),
        *conv(inputs, outputs, 3),
        PReLU(outputs),
        *conv(outputs, outputs, 3, stride),
    ]
    return Residual(branch, conv(inputs, outputs, 1, stride) if stride > 1 else [])


def iresnet(depths: Sequence[int], dim: int) -> nn.Module:
    """Build the network with this many blocks in each of its four stages."""
    channels = 64
    layers = [*conv(3, channels, 3), PReLU(channels)]
    for width, depth in zip((64, 128, 256, 512), depths, strict=True):
        layers.append(_block(channels, width, stride=2))
        layers += [_block(width, width, stride=1) for _ in range(depth - 1)]
        channels = width
    ending = embedding(channels * LAST_SIZE**2, dim, bias=True)
    return nn.Sequential(*layers, nn.BatchNorm2d(channels), *ending)
