"""The two trainings: the identity discriminator alone, and then all three networks together."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facewright.deid.ciagan.drawing import network_inputs
from facewright.deid.ciagan.identities import Identities
from facewright.deid.ciagan.losses import contrastive, draw_references, proxy_nca, separation
from facewright.deid.ciagan.material import Material
from facewright.deid.ciagan.networks import Generator, Siamese, discriminator
from facewright.deid.ciagan.prior import Prior
from facewright.deid.config import DeidConfig
from facewright.deid.pixels import jitter, least_squares, vary
from facewright.training.batches import Batch
from facewright.training.collectives import replicate
from facewright.training.ranks import Ranks
from facewright.training.step import Trainee, Update, place

_LEARNING_RATE, _PRETRAINING_RATE, _TUNING_RATE = 1e-3, 1e-3, 1e-4
_BETAS = (0.5, 0.99)
_LIGHT_CELL = 4
_PROXY_WEIGHT = 0.1


class Judge:
    """The identity discriminator, with the frozen guide that stands before it, if one does."""

    def __init__(
        self,
        siamese: Siamese,
        guide: nn.Module | None,
        material: Material,
        config: DeidConfig,
        ranks: Ranks,
    ) -> None:
        place(nn.ModuleList([siamese, *([guide] if guide else [])]), config)
        self.siamese, self.replica = siamese, replicate(siamese, config, ranks)
        self._guide, self._material = guide, material

    def people(self, batch: Batch) -> Tensor:
        return torch.tensor(self._material.faces.identities[batch.positions]).to(
            batch.images.device
        )

    def real_inputs(self, batch: Batch) -> Tensor:
        if self._guide is None or self._material.embeddings is None:
            return jitter(vary(batch.images.contiguous())).float()
        return torch.tensor(self._material.embeddings[batch.positions]).to(batch.images.device)

    def inputs(self, crops: Tensor) -> Tensor:
        shaken = jitter(crops)
        if self._guide is None:
            return shaken.float()
        return F.normalize(self._guide(shaken.contiguous(memory_format=torch.channels_last)))


def pretraining(judge: Judge) -> Trainee:
    """Teach the identity discriminator the training people, on real photos, by Proxy-NCA."""
    optimiser = torch.optim.Adam(judge.siamese.parameters(), _PRETRAINING_RATE, fused=True)

    def updates(batch: Batch) -> Iterator[Update]:
        vectors = judge.replica(judge.real_inputs(batch))
        loss = proxy_nca(vectors, judge.siamese.proxies, judge.people(batch))
        yield Update(loss, [optimiser], {"proxy_nca_loss": loss})

    return Trainee(judge.siamese, [optimiser], updates, _PRETRAINING_RATE, [judge.replica])


def _guidance(new: Tensor, real: Tensor, references: Tensor) -> Tensor:
    """Pair each new face with its target's real photos, to meet, and with its original, to part."""
    wanted = F.normalize((references[:, :, None] * real).sum(1))
    return (contrastive(new, wanted, True) + contrastive(new, real[: len(new)], False)).mean()


def _among_real(real: Tensor, people: Tensor) -> Tensor:
    return contrastive(real[:, None], real, people[:, None] == people).mean()


def adversarial_training(
    generator: Generator,
    judge: Judge,
    material: Material,
    prior: Prior | None,
    identities: Identities,
    config: DeidConfig,
    ranks: Ranks,
) -> Trainee:
    """Set the generator against its discriminator, and have it cooperate with the siamese one."""
    settings, siamese, critic = config.ciagan, judge.siamese, discriminator(config.ciagan)
    networks = nn.ModuleList([generator, critic, siamese])
    place(nn.ModuleList([generator, critic]), config)
    rate = config.learning_rate or _LEARNING_RATE
    optimisers = [
        torch.optim.Adam([p for p in net.parameters() if p.requires_grad], at, _BETAS, fused=True)
        for net, at in zip(networks, (rate, rate, min(rate, _TUNING_RATE)), strict=True)
    ]
    paint, criticise = (replicate(network, config, ranks) for network in (generator, critic))

    def generate(batch: Batch, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Give the photos, half of them mirrored, and the same with their targets painted in."""
        flipped, device = torch.rand(len(targets)) < 0.5, targets.device
        codes = identities.code(targets.cpu().numpy())
        scenes = material.scenes(batch.positions, flipped.numpy(), prior, codes)
        inputs = (torch.from_numpy(part).to(device) for part in network_inputs(scenes).values())
        images = batch.images.contiguous()
        photos = torch.where(flipped.to(device)[:, None, None, None], images.flip(3), images)
        return photos, paint(*inputs, targets)

    def updates(batch: Batch) -> Iterator[Update]:
        people = judge.people(batch)
        # The faces before this one get new identities. The rest keep theirs, to learn the light.
        kept = len(people) - (len(people) // 2 if settings.reconstruction_weight else 0)
        references = draw_references(people, identities.mixed)[:kept]
        targets = F.one_hot(people, len(identities.codes)).float()
        targets[:kept] = (references[:, :, None] * targets).sum(1)
        photos, fake = generate(batch, targets)
        inputs = torch.cat([judge.inputs(fake[:kept]), judge.real_inputs(batch)])
        new, real = siamese(inputs).tensor_split([kept])
        is_mixture = targets[:kept].amax(1) < 0.5
        losses = {
            "adversarial": least_squares(critic(fake), real=True),
            "identity": _guidance(new, real.detach(), references),
            "separation": (separation(new, siamese.proxies.detach()) * is_mixture).mean(),
        }
        if settings.reconstruction_weight:
            misses = F.avg_pool2d((fake - photos)[kept:], _LIGHT_CELL)
            losses["reconstruction"] = misses.abs().mean()
        weighted = [getattr(settings, f"{name}_weight") * loss for name, loss in losses.items()]
        values = {f"{name}_loss": loss for name, loss in losses.items()}
        yield Update(torch.stack(weighted).sum(), optimisers[:1], values)

        of_real, of_fake = criticise(torch.cat([photos, fake.detach()])).chunk(2)
        loss = least_squares(of_real, real=True) + least_squares(of_fake, real=False)
        yield Update(loss, optimisers[1:2], {"discriminator_loss": loss})

        new, real = judge.replica(inputs.detach()).tensor_split([kept])
        loss = _guidance(new, real, references) + _among_real(real, people)
        # A small batch has few pairs of real faces. The proxies keep everybody else in view.
        total = loss + _PROXY_WEIGHT * proxy_nca(real, siamese.proxies, people)
        yield Update(total, optimisers[2:], {"contrastive_loss": loss})

    return Trainee(networks, optimisers, updates, rate, [paint, criticise, judge.replica])
