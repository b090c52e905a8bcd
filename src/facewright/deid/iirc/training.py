"""Training of the identity-conditioned GAN, after IIRC-GAN."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE, Embeddings
from facewright.data.faceset import FaceSet
from facewright.deid.card import Card
from facewright.deid.config import DeidConfig
from facewright.deid.identity_space import IdentitySpace, fit_space, sample_faces
from facewright.deid.iirc.losses import identity_losses, jitter, roughness, ssim, vary
from facewright.deid.iirc.networks import Discriminator, UNet, halve
from facewright.deid.iirc.runtime import GENERATOR_FILE
from facewright.deid.iirc.sketches import fit_sketches
from facewright.errors import UserError
from facewright.files import atomic, sha256
from facewright.models.gradients import to_torch
from facewright.training.batches import Batch
from facewright.training.collectives import replicate
from facewright.training.export import export_onnx
from facewright.training.loop import Log, run_steps
from facewright.training.ranks import Ranks, join
from facewright.training.step import Trainee, Update, place, seeded
from facewright.training.store import Store

_LEARNING_RATE = 1.5e-3
_BETAS = (0.5, 0.99)
_FEWEST_PEOPLE = 3


def _random_targets(like: Tensor) -> Tensor:
    """Draw identity vectors as a key would."""
    return 2 * torch.randint_like(like, 2) - 1


class _Painter(nn.Module):
    """The generator with `paint` as its forward pass, the only method that DDP follows."""

    def __init__(self, generator: UNet) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, blanked: Tensor, identity: Tensor) -> tuple[Tensor, Tensor]:
        return self.generator.paint(blanked, identity)


def _trainee(
    generator: UNet,
    guide: nn.Module,
    space: IdentitySpace,
    embeddings: Embeddings,
    config: DeidConfig,
    ranks: Ranks,
) -> Trainee:
    critic = Discriminator(config.iirc.width)
    networks = nn.ModuleList([generator, critic])
    place(networks, config)
    place(guide, config)
    space = IdentitySpace(*(part.to(config.device) for part in space))
    rate = config.learning_rate or _LEARNING_RATE
    optimisers = [torch.optim.Adam(n.parameters(), rate, _BETAS, fused=True) for n in networks]
    weights = {
        "adversarial": config.iirc.adversarial_weight,
        "reconstruction": config.iirc.reconstruction_weight,
        "ssim": config.iirc.ssim_weight,
        "roughness": config.iirc.roughness_weight,
        "identity": config.iirc.identity_weight,
        "separation": config.iirc.separation_weight,
    }
    paint, judge = (replicate(network, config, ranks) for network in (_Painter(generator), critic))

    def updates(batch: Batch) -> Iterator[Update]:
        guided = slice(math.ceil(config.iirc.guided_share * len(batch.positions)))
        photos = vary(batch.images.contiguous())
        originals = torch.tensor(embeddings[batch.positions]).to(config.device, non_blocking=True)
        own = space.vectors(originals).float()
        targets = _random_targets(own)
        blanked = photos * (1 - generator.mask)
        crops, corrections = paint(blanked.repeat(2, 1, 1, 1), torch.cat([own, targets]))
        real, fake = halve(photos), halve(crops)
        rebuilt, new = fake.chunk(2)[0], crops.chunk(2)[1]
        losses = {
            "adversarial": (critic(fake) - 1).square().mean(),
            "reconstruction": (rebuilt - real).abs().mean(),
            "ssim": 1 - ssim(rebuilt, real),
            "roughness": roughness(corrections.chunk(2)[1]),
        }
        seen = guide(jitter(new[guided]).contiguous(memory_format=torch.channels_last))
        losses |= identity_losses(space, seen, targets[guided], originals[guided])
        total = torch.stack([weights[name] * loss for name, loss in losses.items()]).sum()
        yield Update(total, optimisers[:1], {f"{name}_loss": loss for name, loss in losses.items()})

        scores = judge(torch.cat([real, fake.detach()]))
        loss = (scores[: len(real)] - 1).square().mean() + scores[len(real) :].square().mean()
        yield Update(loss, optimisers[1:], {"discriminator_loss": loss})

    return Trainee(networks, optimisers, updates, rate, replicas=[paint, judge])


def train_iirc(
    faces: FaceSet,
    embeddings: Embeddings,
    guide: Path,
    out: Path,
    config: DeidConfig,
    checkpoints: Path | Store | None = None,
    log: Log | None = None,
) -> dict[str, float]:
    """Train a generator into the new folder `out`, and give its last losses.

    `embeddings` are those of the recogniser `guide`, row for row with `faces`. With several
    ranks, the first writes `out`.
    """
    recogniser = to_torch(guide).eval().requires_grad_(False)
    if embeddings.shape != (expected := (len(faces), recogniser.dim)):
        raise ValueError(f"expected embeddings of shape {expected}, got {embeddings.shape}")
    if (people := len(set(faces.identities.tolist()))) < _FEWEST_PEOPLE:
        raise UserError(
            f"The de-identifier has {people} people to train on, and could only copy them. "
            f"It needs at least {_FEWEST_PEOPLE}: add people to the source."
        )
    with join(config.device) as ranks:
        sample = sample_faces(faces.identities, config.seed)
        space = fit_space(embeddings[sample], faces.identities[sample], config.iirc.identity_dims)
        # Nodes of different kinds could each find these axes with other signs.
        space = ranks.of_first(space)
        vectors = space.vectors(torch.tensor(embeddings[sample]))
        with seeded(config.seed):
            generator = UNet(config.iirc.width, fit_sketches(faces.select(sample), vectors))
            trainee = _trainee(generator, recogniser, space, embeddings, config, ranks)
            examples = {
                "blanked": 2 * torch.rand(2, 3, CROP_SIZE, CROP_SIZE) - 1,
                "identity": _random_targets(torch.empty(2, len(space.axes))),
            }
        title = "Training the de-identifier"
        metrics = run_steps(title, trainee, faces, config, ranks, checkpoints, log)
        with ranks.together():
            if ranks.first:
                with atomic(out) as folder:
                    export_onnx(generator, examples, "crop", folder / GENERATOR_FILE)
                    Card(method="iirc", target_dims=len(space.axes), guide=sha256(guide)).save(
                        folder
                    )
    return metrics
