"""A vision transformer for faces, as in Partial FC (An et al., 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.models.networks.layers import embedding

_PATCH = 9
_TOKENS = (CROP_SIZE // _PATCH) ** 2
_HEADS = 8
_LAST_DROP_RATE = 0.1
_NORM_EPS = 2e-5


class _Tokens(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, _TOKENS, width))
        self.patches = nn.Conv2d(3, width, _PATCH, _PATCH)

    def forward(self, images: Tensor) -> Tensor:
        tokens: Tensor = self.patches(images).flatten(2).mT + self.pos_embed
        return tokens


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.project(tokens).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(heads[0], heads[1], heads[2])
        mixed: Tensor = self.mix(attended.transpose(1, 2).flatten(2))
        return mixed


class _Branch(nn.Module):
    """A residual branch that a random share of the faces skips in training (stochastic depth)."""

    def __init__(self, norm: nn.Module, layers: nn.Module, drop_rate: float) -> None:
        super().__init__()
        self.norm, self.layers = norm, layers
        self._drop_rate = drop_rate

    def forward(self, tokens: Tensor) -> Tensor:
        change: Tensor = self.layers(self.norm(tokens))
        if self.training:
            change = change * F.dropout(torch.ones_like(change[:, :1, :1]), self._drop_rate)
        return tokens + change


def vit(depth: int, width: int, dim: int) -> nn.Module:
    """Build the network with `depth` blocks. Every token, not their mean, feeds the embedding."""
    layers: list[nn.Module] = [_Tokens(width)]
    for index in range(depth):
        mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU6(), nn.Linear(4 * width, width))
        rate = _LAST_DROP_RATE * (index + 1) / depth
        layers += [_Branch(nn.LayerNorm(width), part, rate) for part in (_Attention(width), mlp)]
    network = nn.Sequential(
        *layers,
        nn.LayerNorm(width),
        nn.Flatten(),
        nn.Linear(_TOKENS * width, width, bias=False),
        nn.BatchNorm1d(width, _NORM_EPS),
        *embedding(width, dim, eps=_NORM_EPS),
    )
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network
