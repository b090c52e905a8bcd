"""What the generator is asked for."""

import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.deid.identity_space import IdentitySpace

_WINDOW = 7
_SSIM_FLOORS = (0.02**2, 0.06**2)
"""SSIM's usual constants, for pixels from -1 to 1."""
_LEAST_GAP = 0.01
_TONE_CELLS, _SEAM = 7, 7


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


def tone(new: Tensor, photos: Tensor) -> Tensor:
    """Measure how far light and colour are from the photos', over blocks too large for features."""
    gaps = F.adaptive_avg_pool2d(new - photos, _TONE_CELLS)
    return gaps.abs().mean() + 2 * (gaps - gaps.mean(1, keepdim=True)).abs().mean()


def seam(new: Tensor, photos: Tensor, masks: Tensor) -> Tensor:
    """Measure how far the pixels just inside the masks' edges are from the photos'."""
    around = F.avg_pool2d(masks, _SEAM, stride=1, padding=_SEAM // 2, count_include_pad=False)
    band = F.relu(masks - around)
    return ((new - photos).abs() * band).mean() / band.mean()


def _curvature(images: Tensor) -> Tensor:
    across, down = images.diff(dim=3), images.diff(dim=2)
    bends = across.diff(dim=3), down.diff(dim=2), down.diff(dim=3)
    return torch.stack([bend.abs().mean() for bend in bends]).sum()


def roughness(corrections: Tensor) -> Tensor:
    """Measure streaks, specks and blotches. Even shading is free."""
    return _curvature(corrections) + _curvature(F.avg_pool2d(corrections, 2))


def identity_losses(
    space: IdentitySpace, seen: Tensor, wanted: Tensor, originals: Tensor
) -> dict[str, Tensor]:
    """Judge the guide's outputs against identity vectors.

    Both have a row for the new face of each of the embeddings `originals`, and then one for each
    of the first few generated as itself.
    """
    with torch.autocast(seen.device.type, enabled=False):
        embeddings, new = F.normalize(seen.float()), len(originals)
        shown, asked = F.normalize(space.vectors(embeddings)), F.normalize(wanted)
        misses = 1 - (shown * asked).sum(1)
        apart, meant = ((each[new:] * each[: len(each) - new]).sum(1) for each in (shown, asked))
        # Hair and outline pull a new face towards its original. It should be exactly as far as
        # its target is: any farther, and distance itself would point to the original.
        astray = space.direction(embeddings[:new]) - space.target_direction(wanted[:new])
        leak = (astray * space.direction(originals)).sum(1)
        # The components of a small set span its very people, so a target can fall near one.
        too_near = F.relu((embeddings[:new] @ space.real.T).amax(1) - space.lookalike)
        return {
            "own_identity": misses[new:].mean(),
            "new_identity": misses[:new].mean(),
            "distance": (apart - meant).abs().mean(),
            "separation": (
                leak.abs() + too_near / (1 - space.lookalike).clamp(min=_LEAST_GAP)
            ).mean(),
        }
