"""The U-Net that an identity vector steers, and the discriminator."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_SLOPE = 0.2
STYLE = 128
_MOST_DOUBLINGS, _SMALLEST = 3, 4


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    # A kernel that is a multiple of its stride covers pixels evenly, so gradients are not striped.
    conv = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1)
    nn.init.kaiming_normal_(conv.weight, _SLOPE)
    return conv


def _activate(features: Tensor) -> Tensor:
    return F.leaky_relu(features, _SLOPE)


def zeroed(layer: nn.Module) -> nn.Module:
    """Make a last layer start by changing nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _Up(nn.Module):
    """Lets the style scale and shift features, doubles their size, and takes in the skip."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = _conv(inputs, outputs)
        self.style = nn.Linear(STYLE, 2 * outputs)
        self.mix = _conv(outputs, outputs)

    def forward(self, features: Tensor, skip: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.style(style)[:, :, None, None].chunk(2, dim=1)
        features = torch.addcmul(shift, self.narrow(features), 1 + scale)
        features = F.interpolate(_activate(features), scale_factor=2, mode="nearest")
        return _activate(self.mix(features + skip))


class UNet(nn.Module):
    """Halves its input as often as it evenly can, and takes in a code at every level going up."""

    def __init__(self, channels: int, size: int, width: int, code_dims: int) -> None:
        super().__init__()
        widths = [width]
        while size % 2 == 0 and size > _SMALLEST:
            widths.append(width << min(len(widths), _MOST_DOUBLINGS))
            size //= 2
        self.enter = _conv(channels, width)
        self.downs = nn.ModuleList(_conv(fine, coarse, 2) for fine, coarse in pairwise(widths))
        self.squeeze = nn.Conv2d(widths[-1], width, 1)
        self.scene = nn.Linear(width * size * size, STYLE)
        self.style = nn.Linear(code_dims + STYLE, STYLE)
        self.ups = nn.ModuleList(_Up(coarse, fine) for coarse, fine in pairwise(widths[::-1]))
        self.leave = zeroed(_conv(width, 3))

    def forward(self, images: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        """Give three channels at the input's size, and a (faces, STYLE) summary of the input."""
        skips = [_activate(self.enter(images.contiguous(memory_format=torch.channels_last)))]
        for down in self.downs:
            skips.append(_activate(down(skips[-1])))
        features = skips.pop()
        scene = _activate(self.scene(self.squeeze(features).contiguous().flatten(1)))
        style = _activate(self.style(torch.cat([code, scene], dim=1)))
        for up in self.ups:
            features = up(features, skips.pop(), style)
        return self.leave(features).float().contiguous(), scene.float()


class Discriminator(nn.Sequential):
    """CycleGAN's: it scores overlapping patches of 70 pixels, 1 for real and 0 for generated."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(_SLOPE))
        for stride in (2, 2, 1):
            self.append(nn.Conv2d(width, width := 2 * width, 4, stride, 1))
            # Instance norm, in the form that keeps channels last.
            self.extend([nn.GroupNorm(width, width, affine=False), nn.LeakyReLU(_SLOPE)])
        self.append(nn.Conv2d(width, 1, 4, 1, 1))
