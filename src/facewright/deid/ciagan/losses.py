"""The identity discriminator's losses, on unit vectors, and the targets of a training step."""

import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.deid.ciagan.identities import UNEVENNESS

MARGIN = 1.0
"""The distance from which two faces are two people. Unrelated unit vectors are 1.41 apart."""
_SHARPNESS = 9.0


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    return (2 - 2 * first.float() @ second.float().T).float()


def proxy_nca(vectors: Tensor, proxies: Tensor, people: Tensor) -> Tensor:
    """Draw each face to its person's proxy, and away from the nearest of the others."""
    distances = _SHARPNESS * _squared_distances(vectors, F.normalize(proxies))
    own = F.one_hot(people, len(proxies)).bool()
    others = torch.logsumexp(-distances.masked_fill(own, torch.inf), dim=1)
    return (distances.gather(1, people[:, None])[:, 0] + others).mean()


def contrastive(first: Tensor, second: Tensor, same: Tensor | bool) -> Tensor:
    """Give each pair's loss: pairs of one person should meet, and others be a margin apart."""
    squares = (first - second).square().sum(-1)
    apart = F.relu(MARGIN - (squares + 1e-8).sqrt()).square()
    return torch.where(torch.as_tensor(same, device=first.device), squares, apart)


def separation(vectors: Tensor, proxies: Tensor) -> Tensor:
    """Give each face's contrastive loss against the training identity that it is most like."""
    proxies = F.normalize(proxies)
    return contrastive(vectors, proxies[_squared_distances(vectors, proxies).argmin(1)], same=False)


def draw_references(people: Tensor, mixed: int) -> Tensor:
    """Give (faces, faces) weights: whose identity, of the others in its batch, each face takes.

    Every second face gets one identity, and the rest mixtures. A face's own would teach the
    generator to reconstruct, so it gets that only if the batch holds nobody else.
    """
    count, device = len(people), people.device
    other = people[:, None] != people
    places = (torch.rand(count, count, device=device) - other.float()).argsort(1).argsort(1)
    members = torch.where(torch.arange(count, device=device) % 2 == 0, 1, mixed)
    chosen = (places < members[:, None]) & (other | (places == 0))
    weights = chosen * (1 + UNEVENNESS * torch.rand(count, count, device=device))
    return weights / weights.sum(1, keepdim=True)
