"""Varies training faces. Everything is drawn from torch's random numbers, which a step seeds."""

import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.models.masks import wear_masks
from facewright.models.networks.micro import shrink
from facewright.training.batches import mirror, to_images
from facewright.training.config import TrainConfig

_SHADOW_CELLS = 5


def _noise(images: Tensor, reach: float, *shape: int) -> Tensor:
    """Draw `shape` values for each image, evenly from `-reach` to `reach`."""
    return images.new_empty(len(images), *shape).uniform_(-reach, reach)


def _axes(images: Tensor) -> tuple[Tensor, Tensor]:
    """Give each pixel's x and y, from -1 at one edge of the image to 1 at the other."""
    side = images.shape[-1]
    places = (torch.arange(side, device=images.device) + 0.5) * 2 / side - 1
    y, x = torch.meshgrid(places, places, indexing="ij")
    return x, y


def _move(images: Tensor, strength: float) -> Tensor:
    """Apply a small affine change, and turn the head by shifting pixels according to depth."""
    x, y = _axes(images)
    nose = torch.exp(-((x / 0.19) ** 2) - ((y - 0.26) / 0.26) ** 2)
    depth = 0.12 - 0.77 * x**2 - 0.21 * (y - 0.23) ** 2 + 0.23 * nose
    basis = torch.stack([x, y, torch.ones_like(x), depth], dim=-1).flatten(0, 1)
    reach = images.new_tensor([[0.036, 0.036], [0.036, 0.036], [0.042, 0.042], [0.35, 0.21]])
    grid = basis @ (torch.eye(4, 2, device=images.device) + reach * _noise(images, strength, 4, 2))
    grid = grid.view(len(images), *x.shape, 2)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _relight(images: Tensor, strength: float) -> Tensor:
    """Vary saturation, contrast, brightness and tint, then add side light and soft shadows."""
    saturation, contrast, brightness = _noise(images, strength, 3, 1, 1).chunk(3, dim=1)
    grey = images.mean(1, keepdim=True)
    mean = grey.mean((2, 3), keepdim=True)
    level = 1 + mean + 0.25 * brightness + _noise(images, 0.06 * strength, 3, 1, 1)
    light = torch.lerp(grey, images, 1 + 0.5 * saturation).sub_(mean).mul_(1 + 0.3 * contrast)
    across = torch.linspace(-1, 1, _SHADOW_CELLS, device=images.device)
    cells = _noise(images, 0.25, 1, _SHADOW_CELLS, _SHADOW_CELLS)
    cells += _noise(images, 0.3, 1, 1, 1) * across + _noise(images, 0.15, 1, 1, 1) * across[:, None]
    shade = F.interpolate(
        1 + strength * cells, images.shape[2:], mode="bilinear", align_corners=True
    )
    return light.add_(level).mul_(shade).sub_(1).clamp_(-1, 1)


def _occlude(images: Tensor, strength: float) -> Tensor:
    """Hide a rectangle behind one colour: in half of the faces, at strength 1."""
    inside = torch.rand(len(images), 1, 1, 1, device=images.device) < strength / 2
    for axis in _axes(images):
        distance = (axis - _noise(images, 0.86, 1, 1, 1)).abs_()
        inside = inside & (distance < 0.3 + _noise(images, 0.17, 1, 1, 1))
    return torch.where(inside, _noise(images, 0.7, 3, 1, 1), images)


def _mask(images: Tensor, share: float) -> Tensor:
    [chosen] = torch.nonzero(torch.rand(len(images)) < share, as_tuple=True)
    crops = images[chosen].add(1).mul(127.5).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    masked = wear_masks(crops, torch.randint(2**62, chosen.shape).numpy())
    return images.index_put((chosen,), to_images(masked, images.device.type))


def augment(images: Tensor, config: TrainConfig) -> Tensor:
    """Mask, mirror and jitter (faces, 3, 112, 112) images, as the settings ask."""
    with torch.autocast(images.device.type, enabled=False):
        if config.mask_share:
            images = _mask(images, config.mask_share)
        # Jitter at full size would cost more than the network itself.
        images = mirror(shrink(images) if config.backbone == "micro" else images)
        if config.jitter:
            for vary in (_move, _relight, _occlude):
                images = vary(images, config.jitter)
    return images.contiguous(memory_format=torch.channels_last)
