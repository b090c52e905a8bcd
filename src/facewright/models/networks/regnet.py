"""RegNetX-800MF (Radosavovic et al., 2020), for faces."""

from torch import nn

from facewright.models.networks.layers import Residual, conv, global_depthwise

_STAGES = ((64, 1), (128, 3), (288, 7), (672, 5))
_GROUP_WIDTH = 16


def _block(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    branch = [
        *conv(inputs, outputs, 1),
        nn.ReLU(inplace=True),
        *conv(outputs, outputs, 3, stride, groups=outputs // _GROUP_WIDTH),
        nn.ReLU(inplace=True),
        *conv(outputs, outputs, 1),
    ]
    shortcut = conv(inputs, outputs, 1, stride) if stride > 1 else []
    return [Residual(branch, shortcut), nn.ReLU(inplace=True)]


def regnet800mf(dim: int) -> nn.Module:
    """Build the network. Its stem has no stride, as a crop is half the side of ImageNet's."""
    channels = 32
    layers = [*conv(3, channels, 3), nn.ReLU(inplace=True)]
    for width, depth in _STAGES:
        for index in range(depth):
            layers += _block(channels, width, stride=1 if index else 2)
            channels = width
    return nn.Sequential(*layers, *global_depthwise(channels, dim))
