"""The generator, its discriminator and the siamese identity discriminator."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.deid.ciagan.config import CiaganConfig
from facewright.deid.pixels import blurring, both_ways, resizing

BOTTOM = 4
"""The side of the features in which a photo meets its new identity."""

_SLOPE = 0.2
_MLP_WIDTH = 16
_CORRECTION_SCALE = 0.25
_LIGHT_BLUR, _TINT_BLUR = 2.0, 14.0
"""A sketch's corrections are this smooth, in pixels. Finer ones come out as coloured streaks."""


def _widths(config: CiaganConfig) -> list[int]:
    """Give the channels at each level, from the finest to the bottom."""
    levels = int(math.log2(config.size // BOTTOM)) + 1
    return [config.width * min(2**level, 8) for level in range(levels)]


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2)
    nn.init.kaiming_normal_(conv.weight, _SLOPE, nonlinearity="linear")
    return conv


class _Residual(nn.Module):
    """A residual block that halves, keeps or doubles the size."""

    def __init__(self, inputs: int, outputs: int, scale: float = 1) -> None:
        super().__init__()
        self.scale = scale
        self.first = _conv(inputs, outputs, *((4, 2) if scale < 1 else (3, 1)))
        self.second = _conv(outputs, outputs)
        self.shortcut = _conv(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        branch = F.leaky_relu(self.first(F.leaky_relu(features, _SLOPE)), _SLOPE)
        features = self.shortcut(F.avg_pool2d(features, 2) if self.scale < 1 else features)
        if self.scale > 1:
            # Nearest neighbours would leave a grid of squares in a short training.
            features = F.interpolate(features, scale_factor=2, mode="bilinear")
            branch = F.interpolate(branch, scale_factor=2, mode="bilinear")
        return torch.add(features, self.second(branch))


class Encoder(nn.Module):
    """Resamples (faces, channels, 112, 112) to the networks' size, and halves it down to 4."""

    shrink: Tensor

    def __init__(self, channels: int, config: CiaganConfig) -> None:
        super().__init__()
        self.register_buffer("shrink", resizing(CROP_SIZE, config.size), persistent=False)
        widths = _widths(config)
        downs = (_Residual(fine, coarse, 0.5) for fine, coarse in pairwise(widths))
        self.layers = nn.Sequential(_conv(channels, widths[0]), *downs)
        self.width = widths[-1]

    def forward(self, images: Tensor) -> Tensor:
        small = both_ways(self.shrink, images.contiguous())
        features: Tensor = self.layers(small.contiguous(memory_format=torch.channels_last))
        return features


class Generator(nn.Module):
    """Paints a target identity into a masked canvas. No skip joins its encoder to its decoder."""

    enlarge: Tensor
    blurs: Tensor

    def __init__(self, config: CiaganConfig, codes: Tensor, sketched: bool) -> None:
        """`codes` is the first layer's (people, dims) weights. A sketch needs them to stay so."""
        super().__init__()
        self.sketched = sketched
        self.register_buffer("enlarge", resizing(config.size, CROP_SIZE), persistent=False)
        blurs = torch.stack([blurring(CROP_SIZE, sigma) for sigma in (_LIGHT_BLUR, _TINT_BLUR)])
        self.register_buffer("blurs", blurs @ self.enlarge, persistent=False)
        self.codes = nn.Parameter(codes.clone(), requires_grad=not sketched)
        self.encoder = Encoder(6, config)
        bottom, hidden = self.encoder.width, _MLP_WIDTH * config.width
        self.identity = nn.Sequential(
            *(nn.Linear(codes.shape[1], hidden), nn.LeakyReLU(_SLOPE)),
            *(nn.Linear(hidden, hidden), nn.LeakyReLU(_SLOPE), nn.Unflatten(1, (hidden, 1, 1))),
            *(nn.ConvTranspose2d(hidden, bottom, 2, 2), nn.LeakyReLU(_SLOPE)),
            nn.ConvTranspose2d(bottom, bottom, 2, 2),
        )
        ups = (_Residual(coarse, fine, 2) for coarse, fine in pairwise(_widths(config)[::-1]))
        self.decoder = nn.Sequential(_Residual(2 * bottom, bottom), *ups, nn.LeakyReLU(_SLOPE))
        self.colours = _conv(config.width, 3)
        for parameter in self.colours.parameters():
            nn.init.zeros_(parameter)

    def forward(self, drawing: Tensor, canvas: Tensor, mask: Tensor, target: Tensor) -> Tensor:
        """Give (faces, 3, 112, 112) crops, from -1 to 1. See `Scene` and `Identities`."""
        code = F.normalize(target @ self.codes) * math.sqrt(self.codes.shape[1])
        seen = self.encoder(torch.cat([drawing.expand(-1, 3, -1, -1), canvas], dim=1))
        colours = self.colours(self.decoder(torch.cat([seen, self.identity(code)], dim=1)))
        colours = colours.contiguous()
        if not self.sketched:
            return canvas + mask * torch.tanh(both_ways(self.enlarge, colours).float())
        light = colours.mean(1, keepdim=True)
        gain = both_ways(self.blurs[0], light) + both_ways(self.blurs[1], colours - light)
        # As light does, it multiplies: what is dark stays dark, and features keep their contrast.
        return canvas + mask * (canvas + 1.1) * torch.tanh(_CORRECTION_SCALE * gain.float())


def discriminator(config: CiaganConfig) -> nn.Module:
    """Make the network that scores 4 x 4 parts of a crop: 1 for real, 0 for generated."""
    encoder = Encoder(3, config)
    last = _conv(encoder.width, 1, 1)
    nn.init.zeros_(last.weight)
    return nn.Sequential(encoder, nn.LeakyReLU(_SLOPE), last)


class Siamese(nn.Module):
    """Maps faces to unit vectors that are near for one person. Each person also has a proxy."""

    def __init__(self, trunk: nn.Module, head: nn.Linear, proxies: Tensor) -> None:
        super().__init__()
        self.trunk, self.head, self.proxies = trunk, head, nn.Parameter(proxies.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.trunk(inputs)
        # A guide's embeddings can differ by less than bf16 resolves.
        with torch.autocast(inputs.device.type, enabled=False):
            return F.normalize(self.head(features.float()))


def own_siamese(config: CiaganConfig, people: int) -> Siamese:
    """Make the paper's identity discriminator, which takes crops."""
    encoder = Encoder(3, config)
    trunk = nn.Sequential(encoder, nn.LeakyReLU(_SLOPE), nn.Flatten())
    head = nn.Linear(encoder.width * BOTTOM**2, config.code_dims)
    return Siamese(trunk, head, F.normalize(torch.randn(people, config.code_dims)))


def guided_siamese(mean: Tensor, axes: Tensor, proxies: Tensor) -> Siamese:
    """Make one that takes a guide's embeddings, and starts as their (dims, dim) principal axes."""
    head = nn.Linear(axes.shape[1], len(axes), bias=False)
    head.weight = nn.Parameter(axes.clone())
    return Siamese(_Centring(mean), head, F.normalize(proxies))


class _Centring(nn.Module):
    mean: Tensor

    def __init__(self, mean: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.clone())

    def forward(self, embeddings: Tensor) -> Tensor:
        return embeddings - self.mean
