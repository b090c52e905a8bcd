"""The pieces that the convolutional backbones share."""

from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.models.networks.prelu import PReLU

LAST_SIZE = CROP_SIZE // 16
"""The side of the last feature map."""


def conv(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1, padded: bool = True
) -> list[nn.Module]:
    """Give a convolution and its batch norm."""
    padding = (kernel - 1) // 2 if padded else 0
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return [layer, nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    """The sum of two paths. An empty shortcut passes its input on."""

    def __init__(self, branch: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        self.shortcut = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        """Add the paths."""
        total: Tensor = self.branch(features) + self.shortcut(features)
        return total


def embedding(features: int, dim: int, bias: bool = False, eps: float = 1e-5) -> list[nn.Module]:
    """Give the layers that flatten `features` values into an embedding."""
    norm = nn.BatchNorm1d(dim, eps)
    # Embeddings are compared by cosine, so a learned scale would only drift.
    norm.weight.requires_grad_(False)
    return [nn.Flatten(), nn.Linear(features, dim, bias), norm]


def global_depthwise(channels: int, dim: int) -> list[nn.Module]:
    """Give MobileFaceNet's ending, which weighs each place where average pooling would not."""
    return [
        *conv(channels, 512, 1),
        PReLU(512),
        *conv(512, 512, LAST_SIZE, groups=512, padded=False),
        *embedding(512, dim),
    ]
