"""Differentiable operations on batches of square images, for training either generator.

Blurs and resizes are matrix products: they are quick on a CPU, also going back, and the same
operation in torch and in ONNX Runtime.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.training.batches import mirror

_JITTER_SHARE = 4 / 112


def blurring(size: int, sigma: float) -> Tensor:
    """Give the (size, size) matrix that blurs a line of pixels with a Gaussian."""
    pixels = torch.arange(float(size))
    return torch.softmax(-0.5 * ((pixels[:, None] - pixels) / sigma) ** 2, dim=1)


def resizing(size: int, new_size: int) -> Tensor:
    """Give the (new_size, size) matrix that resamples a line of pixels, bicubically."""
    identity = torch.eye(size)[None, None]
    return F.interpolate(identity, (new_size, size), mode="bicubic", antialias=True)[0, 0]


def both_ways(matrix: Tensor, images: Tensor) -> Tensor:
    """Apply such a matrix down and across."""
    return matrix @ (images @ matrix.T)


def vary(images: Tensor) -> Tensor:
    """Mirror half of the images, and change each one's contrast and brightness a little."""
    contrast, brightness = torch.rand(2, len(images), 1, 1, 1, device=images.device) - 0.5
    return torch.clamp(mirror(images) * (1 + 0.3 * contrast) + 0.2 * brightness, -1, 1)


def jitter(images: Tensor) -> Tensor:
    """Shift and stretch each crop, as aligning it afresh would."""
    size, device = images.shape[-1], images.device
    pixels = torch.arange(size, device=device)
    first, last = _JITTER_SHARE * size * (2 * torch.rand(2, 2 * len(images), 1, device=device) - 1)
    sources = (pixels + first + (last - first) * pixels / size).clamp(0, size - 1)
    down, across = F.relu(1 - (sources[:, None, :, None] - pixels).abs()).chunk(2)
    return down @ images @ across.mT


def least_squares(scores: Tensor, real: bool) -> Tensor:
    """Give LSGAN's loss for a discriminator's scores that should say `real`."""
    return (scores.float() - float(real)).square().mean()
