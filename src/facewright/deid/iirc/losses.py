"""What the generator is asked for, and the random changes that keep it from cheating."""

import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.arrays import CROP_SIZE
from facewright.deid.identity_space import IdentitySpace
from facewright.deid.iirc.networks import EYES_TO_MOUTH, halve
from facewright.training.batches import mirror

_WINDOW = 7
_SSIM_FLOORS = (0.02**2, 0.06**2)
"""SSIM's usual constants, for pixels from -1 to 1."""
_JITTER_PIXELS = 4
_LEAST_GAP = 0.01


def vary(images: Tensor) -> Tensor:
    """Mirror half of the images, and change each one's contrast and brightness a little."""
    contrast, brightness = torch.rand(2, len(images), 1, 1, 1, device=images.device) - 0.5
    return torch.clamp(mirror(images) * (1 + 0.3 * contrast) + 0.2 * brightness, -1, 1)


def _resampler(count: int, device: torch.device) -> Tensor:
    """Give (count, 1, 112, 112) matrices that each move both ends of a line of pixels."""
    pixels = torch.arange(CROP_SIZE, device=device)
    first, last = _JITTER_PIXELS * (2 * torch.rand(2, count, 1, device=device) - 1)
    sources = (pixels + first + (last - first) * pixels / CROP_SIZE).clamp(0, CROP_SIZE - 1)
    return F.relu(1 - (sources[:, None, :, None] - pixels).abs())


def jitter(images: Tensor) -> Tensor:
    """Shift and stretch each crop, as aligning it afresh would."""
    down, across = _resampler(2 * len(images), images.device).chunk(2)
    return down @ images @ across.mT


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Give the mean structural similarity of the brightness of two batches of square images."""
    x, y = first.float().mean(1), second.float().mean(1)
    box = torch.eye(x.shape[1], device=x.device).unfold(0, _WINDOW, 1).mean(2)
    # Variances are small differences of large numbers, which bf16 would lose.
    with torch.autocast(x.device.type, enabled=False):
        mean_x, mean_y, squares, product = box @ torch.stack([x, y, x * x + y * y, x * y]) @ box.T
    joint, apart = mean_x * mean_y, mean_x**2 + mean_y**2
    # Brightness is compared from black, not from the grey that is zero here.
    brightness = 1 - (mean_x - mean_y) ** 2 / (apart + 2 * (mean_x + mean_y + 1) + _SSIM_FLOORS[0])
    structure = (2 * (product - joint) + _SSIM_FLOORS[1]) / (squares - apart + _SSIM_FLOORS[1])
    return torch.mean(brightness * structure)


def _curvature(images: Tensor) -> Tensor:
    across, down = images.diff(dim=3), images.diff(dim=2)
    bends = across.diff(dim=3), down.diff(dim=2), down.diff(dim=3)
    return torch.stack([bend.abs().mean() for bend in bends]).sum()


def roughness(corrections: Tensor) -> Tensor:
    """Measure streaks and specks anywhere, and blotches on the features. Even shading is free."""
    return _curvature(corrections) + _curvature(halve(corrections[EYES_TO_MOUTH]))


def identity_losses(
    space: IdentitySpace, seen: Tensor, targets: Tensor, originals: Tensor
) -> dict[str, Tensor]:
    """Judge the guide's outputs for new faces, given their targets and originals' embeddings."""
    with torch.autocast(seen.device.type, enabled=False):
        embeddings = F.normalize(seen.float())
        new, wanted = space.direction(embeddings), space.target_direction(targets)
        # Hair and outline pull a new face towards its original. It should be exactly as far as
        # its target is: any farther, and distance itself would point to the original.
        leak = ((new - wanted) * space.direction(originals)).sum(1)
        # The components of a small set span its very people, so a target can fall near one.
        too_near = F.relu((embeddings @ space.real.T).amax(1) - space.lookalike)
        return {
            "identity": 1 - (new * wanted).sum(1).mean(),
            "separation": (
                leak.abs() + too_near / (1 - space.lookalike).clamp(min=_LEAST_GAP)
            ).mean(),
        }
