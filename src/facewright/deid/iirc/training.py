"""Training of IIRC-GAN."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE, Embeddings
from facewright.data.faceset import FaceSet
from facewright.deid.card import Card
from facewright.deid.config import DeidConfig
from facewright.deid.iirc.losses import identity_losses, roughness, seam, ssim, tone
from facewright.deid.iirc.networks import Discriminator
from facewright.deid.iirc.painters import Exported, Painter, PlainPainter, SketchPainter
from facewright.deid.iirc.pose import POSE_DIMS, read_pose
from facewright.deid.iirc.preparation import Coordinates, Prepared, prepare
from facewright.deid.iirc.rotation import VERSIONS, rotation
from facewright.deid.iirc.runtime import GENERATOR_FILE, LinearMaps
from facewright.deid.mask import MID_GREY
from facewright.deid.pixels import both_ways, jitter, least_squares, vary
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

_LEARNING_RATES = {"adam": 1.5e-3, "rmsprop": 2e-4}
_FEWEST_PEOPLE = 3


def _optimiser(network: nn.Module, kind: str, rate: float) -> torch.optim.Optimizer:
    if kind == "rmsprop":
        return torch.optim.RMSprop(network.parameters(), rate, alpha=0.99)
    return torch.optim.Adam(network.parameters(), rate, (0.8, 0.99), fused=True)


def _inputs(photos: Tensor, embeddings: Embeddings, maps: LinearMaps) -> list[Tensor]:
    """Give the photos' poses, their own identity vectors, and those rotated."""
    crops = (MID_GREY * (photos + 1)).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    own = maps.identities(embeddings)
    # With a new key at each step the generator meets every direction, so it serves any key, and
    # any other kind of target.
    key, version = torch.randint(256, (32,)).byte().numpy(), int(torch.randint(len(VERSIONS), ()))
    rotated = own @ rotation(key.tobytes(), VERSIONS[version], own.shape[1])
    arrays = read_pose(crops, maps.reader), own, rotated, embeddings
    return [torch.tensor(array).to(photos.device, non_blocking=True) for array in arrays]


def _trainee(
    painter: Painter,
    guide: nn.Module,
    coordinates: Coordinates,
    embeddings: Embeddings,
    config: DeidConfig,
    ranks: Ranks,
) -> Trainee:
    critic = Discriminator(config.iirc.width)
    networks = nn.ModuleList([painter, critic, coordinates])
    place(networks, config)
    place(guide, config)
    rate = config.learning_rate or _LEARNING_RATES[config.iirc.optimiser]
    optimisers = [_optimiser(network, config.iirc.optimiser, rate) for network in (painter, critic)]
    paint, judge = (replicate(network, config, ranks) for network in (painter, critic))

    def updates(batch: Batch) -> Iterator[Update]:
        photos = vary(batch.images.contiguous())
        known = embeddings[batch.positions]
        poses, own, rotated, originals = _inputs(photos, known, coordinates.maps())
        count, twice = len(photos), math.ceil(config.iirc.own_share * len(photos))
        wanted = torch.cat([rotated, own[:twice]])
        painting = paint(*(torch.cat([x, x[:twice]]) for x in (photos, poses)), wanted)
        full_size = photos, painting.crops, painting.masks[:count]
        real, fake, masks = (both_ways(painter.shrink, x).float() for x in full_size)
        new, rebuilt = torch.split(fake, [count, twice])
        seen = guide(jitter(painting.crops).contiguous(memory_format=torch.channels_last))
        losses = {
            "adversarial": least_squares(critic(fake), real=True),
            "reconstruction": (rebuilt - real[:twice]).square().mean(),
            "own_ssim": 1 - ssim(rebuilt, real[:twice]),
            "new_ssim": 1 - ssim(new, real),
            "tone": tone(new, real),
            "seam": seam(new, real, masks),
            "roughness": roughness(painting.corrections),
            "straying": painting.straying,
        } | identity_losses(coordinates.space(), seen, wanted, originals)
        weighted = [getattr(config.iirc, f"{name}_weight") * loss for name, loss in losses.items()]
        values = {f"{name}_loss": loss for name, loss in losses.items()}
        yield Update(torch.stack(weighted).sum(), optimisers[:1], values)

        scores = judge(torch.cat([real, fake.detach()]))
        loss = least_squares(scores[:count], True) + least_squares(scores[count:], False)
        yield Update(loss, optimisers[1:], {"discriminator_loss": loss})

    return Trainee(networks, optimisers, updates, rate, replicas=[paint, judge])


def save_generator(painter: Painter, maps: LinearMaps, card: Card, out: Path) -> None:
    """Write the new folder `out`."""
    with seeded(0), atomic(out) as folder:
        examples = {
            "crops": 2 * torch.rand(2, 3, CROP_SIZE, CROP_SIZE) - 1,
            "poses": torch.randn(2, POSE_DIMS),
            "identities": torch.randn(2, card.target_dims),
        }
        export_onnx(Exported(painter), examples, "painted", folder / GENERATOR_FILE)
        maps.save(folder)
        card.save(folder)


def train_iirc(
    faces: FaceSet,
    embeddings: Embeddings,
    guide: Path,
    out: Path,
    config: DeidConfig,
    checkpoints: Path | Store | None = None,
    log: Log | None = None,
    prepared: Prepared | None = None,
) -> dict[str, float]:
    """Train a generator into the new folder `out`, and give its last losses.

    `embeddings` are those of the recogniser `guide`, row for row with `faces`. No loss uses a
    label. With several ranks, the first writes `out`. Runs that differ only in their losses can
    share what `prepare` gave.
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
        prepared = prepared or prepare(faces, embeddings, config.iirc, config.seed)
        # Nodes of different kinds could each find its axes with other signs.
        coordinates, parts = ranks.of_first(prepared)
        dims = len(coordinates.axes)
        with seeded(config.seed):
            painter = (
                SketchPainter(config.iirc, dims, parts)
                if parts
                else PlainPainter(config.iirc, dims)
            )
            trainee = _trainee(painter, recogniser, coordinates, embeddings, config, ranks)
        title = "Training the de-identifier"
        metrics = run_steps(title, trainee, faces, config, ranks, checkpoints, log)
        with ranks.together():
            if ranks.first:
                card = Card(method="iirc", target_dims=dims, guide=sha256(guide))
                save_generator(painter, coordinates.maps(), card, out)
    return metrics
