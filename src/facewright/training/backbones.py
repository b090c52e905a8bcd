"""Networks that train from scratch: (faces, 3, 112, 112) images to (faces, 512) embeddings."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.training.config import Backbone

DIM = 512
_LAST_SIZE = CROP_SIZE // 16


def _conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, padded: bool = True
) -> list[nn.Module]:
    padding = kernel // 2 if padded else 0
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
    nn.init.kaiming_normal_(conv.weight)
    return [conv, nn.BatchNorm2d(outputs)]


class _Residual(nn.Module):
    def __init__(self, branch: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        self.shortcut = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        total: Tensor = self.branch(features) + self.shortcut(features)
        return total


def _embedding(features: int) -> list[nn.Module]:
    # Embeddings are compared by cosine, so a learned scale would only drift.
    return [nn.Flatten(), nn.Linear(features, DIM, bias=False), nn.BatchNorm1d(DIM, affine=False)]


def _improved_block(inputs: int, outputs: int, stride: int) -> nn.Module:
    branch = [
        nn.BatchNorm2d(inputs),
        *_conv(inputs, outputs, 3),
        nn.PReLU(outputs),
        *_conv(outputs, outputs, 3, stride),
    ]
    return _Residual(branch, _conv(inputs, outputs, 1, stride) if stride > 1 else [])


def iresnet(depths: tuple[int, int, int, int]) -> nn.Module:
    """Build ArcFace's ResNet (Deng et al., 2019) with this many blocks in each stage."""
    channels = 64
    layers = [*_conv(3, channels, 3), nn.PReLU(channels)]
    for width, depth in zip((64, 128, 256, 512), depths, strict=True):
        layers.append(_improved_block(channels, width, stride=2))
        layers += [_improved_block(width, width, stride=1) for _ in range(depth - 1)]
        channels = width
    return nn.Sequential(*layers, nn.BatchNorm2d(channels), *_embedding(channels * _LAST_SIZE**2))


def _bottleneck(inputs: int, hidden: int, outputs: int, stride: int) -> list[nn.Module]:
    return [
        *_conv(inputs, hidden, 1),
        nn.PReLU(hidden),
        *_conv(hidden, hidden, 3, stride, groups=hidden),
        nn.PReLU(hidden),
        *_conv(hidden, outputs, 1),
    ]


def mobilefacenet() -> nn.Module:
    """Build MobileFaceNet (Chen et al., 2018)."""
    channels = 64
    layers = [
        *_conv(3, channels, 3, stride=2),
        nn.PReLU(channels),
        *_conv(channels, channels, 3, groups=channels),
        nn.PReLU(channels),
    ]
    for hidden, width, repeats in ((128, 64, 4), (256, 128, 6), (512, 128, 2)):
        layers += _bottleneck(channels, hidden, width, stride=2)
        layers += [_Residual(_bottleneck(width, 2 * width, width, 1), []) for _ in range(repeats)]
        channels = width
    return nn.Sequential(
        *layers,
        *_conv(channels, 512, 1),
        nn.PReLU(512),
        *_conv(512, 512, _LAST_SIZE, groups=512, padded=False),
        *_embedding(512),
    )


BACKBONES: dict[Backbone, Callable[[], nn.Module]] = {
    "mobilefacenet": mobilefacenet,
    "iresnet18": partial(iresnet, (2, 2, 2, 2)),
    "iresnet34": partial(iresnet, (3, 4, 6, 3)),
    "iresnet50": partial(iresnet, (3, 4, 14, 3)),
    "iresnet100": partial(iresnet, (3, 13, 30, 3)),
}
