"""A network small enough to train from scratch on a CPU in minutes."""

import torch.nn.functional as F
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.models.networks.layers import Residual, conv, embedding

_SHRINK = 2
_BORDER = 4
_WIDTH = 32
_LAST_SIZE = 3
_DROPOUT = 0.2


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [*conv(inputs, outputs, kernel, stride), nn.ReLU(inplace=True)]


def shrink(images: Tensor) -> Tensor:
    """Average whole crops down to 56 pixels a side. Images that are shrunk already pass."""
    if images.shape[-1] < CROP_SIZE:
        return images
    return F.avg_pool2d(images, _SHRINK)


class Micro(nn.Module):
    """Six convolutions on the middle of a shrunk crop. In eval mode it adds the mirror image."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_layer(3, _WIDTH, kernel=4, stride=2),
            *_layer(_WIDTH, 2 * _WIDTH, stride=2),
            Residual(_layer(2 * _WIDTH, 2 * _WIDTH), []),
            *_layer(2 * _WIDTH, 4 * _WIDTH, stride=2),
            Residual(_layer(4 * _WIDTH, 4 * _WIDTH), []),
            *_layer(4 * _WIDTH, 8 * _WIDTH, stride=2),
            nn.Dropout(_DROPOUT),
            *embedding(8 * _WIDTH * _LAST_SIZE**2, dim),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Embed whole or shrunk crops."""
        middle = shrink(images)[..., _BORDER:-_BORDER, _BORDER:-_BORDER]
        embeddings: Tensor = self.layers(middle)
        return embeddings if self.training else embeddings + self.layers(middle.flip(3))
