"""Training of CIAGAN, on faces or on bodies."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from facewright.arrays import Embeddings
from facewright.data.faceset import FaceSet
from facewright.deid.card import Card
from facewright.deid.ciagan.drawing import network_inputs
from facewright.deid.ciagan.identities import CODES_FILE, Identities
from facewright.deid.ciagan.material import Material, Start, of_bodies, of_faces
from facewright.deid.ciagan.networks import Generator, guided_siamese, own_siamese
from facewright.deid.ciagan.prior import Prior
from facewright.deid.ciagan.runtime import NETWORK_FILE, Details
from facewright.deid.ciagan.steps import Judge, adversarial_training, pretraining
from facewright.deid.config import DeidConfig
from facewright.files import atomic, sha256
from facewright.models.gradients import to_torch
from facewright.models.landmarks68 import LICENCE
from facewright.training.export import export_onnx
from facewright.training.loop import Log, run_steps
from facewright.training.ranks import Ranks, join
from facewright.training.step import seeded
from facewright.training.store import Folder, Store

_PRETRAINING_BATCHES = 8
"""Pretraining runs one network, so its batch is this many of the GAN's."""


@dataclass(frozen=True)
class _PretrainingStore:
    """The first training's checkpoint, beside the second's."""

    store: Store

    def __str__(self) -> str:
        return str(self.store)

    def read(self, name: str) -> bytes | None:
        return self.store.read(f"pretraining-{name}")

    def write(self, name: str, data: bytes) -> None:
        self.store.write(f"pretraining-{name}", data)

    def delete(self, name: str) -> None:
        self.store.delete(f"pretraining-{name}")


def _judge(
    material: Material, start: Start | None, guide: Path | None, config: DeidConfig, ranks: Ranks
) -> Judge:
    if start is None or guide is None or config.ciagan.siamese == "own":
        people = int(material.faces.identities.max()) + 1
        return Judge(own_siamese(config.ciagan, people), None, material, config, ranks)
    space = start.space
    siamese = guided_siamese(space.mean, space.axes, torch.tensor(start.codes) * space.spreads)
    return Judge(siamese, to_torch(guide).eval().requires_grad_(False), material, config, ranks)


def _pretrain(
    judge: Judge,
    faces: FaceSet,
    config: DeidConfig,
    ranks: Ranks,
    store: Store | None,
    log: Log | None,
) -> dict[str, float]:
    steps = math.ceil(config.ciagan.pretraining_share * config.steps_for(len(faces)))
    batch_size = _PRETRAINING_BATCHES * config.batch_size
    first = config.model_copy(update={"steps": steps, "epochs": None, "batch_size": batch_size})

    def named(values: dict[str, float]) -> dict[str, float]:
        return {f"pretraining_{name}": value for name, value in values.items()}

    own_log = (lambda step, values: log(step, named(values))) if log else None
    title, own_store = "Pretraining the identity discriminator", store and _PretrainingStore(store)
    return named(run_steps(title, pretraining(judge), faces, first, ranks, own_store, own_log))


def _save(
    generator: Generator, material: Material, prior: Prior | None, card: Card, out: Path
) -> None:
    codes = generator.codes.detach().cpu().numpy()
    scenes = material.scenes(np.arange(2), np.zeros(2, bool), prior, codes[:2])
    examples = {name: torch.tensor(part) for name, part in network_inputs(scenes).items()}
    examples["target"] = torch.eye(2, len(codes))
    with atomic(out) as folder:
        export_onnx(generator, examples, "crop", folder / NETWORK_FILE)
        np.save(folder / CODES_FILE, codes)
        if prior:
            prior.save(folder)
        card.save(folder)


def train_ciagan(
    faces: FaceSet,
    *,
    out: Path,
    config: DeidConfig,
    embeddings: Embeddings | None = None,
    guide: Path | None = None,
    silhouettes: NDArray[np.uint8] | None = None,
    checkpoints: Path | Store | None = None,
    log: Log | None = None,
) -> dict[str, float]:
    """Train a generator into the new folder `out`, and give its last losses.

    Faces come with the recogniser `guide` and its `embeddings`, and bodies with the `silhouettes`
    that `read_bodies` gives, row for row. With several ranks, the first writes `out`.
    """
    rows, settings = embeddings if silhouettes is None else silhouettes, config.ciagan
    if rows is None or len(rows) != len(faces) or (silhouettes is None and guide is None):
        raise ValueError(f"expected a guide and {len(faces)} embeddings, or as many silhouettes")
    store = Folder(checkpoints) if isinstance(checkpoints, Path) else checkpoints
    with join(config.device) as ranks:
        if silhouettes is not None:
            material, start = of_bodies(faces, silhouettes, settings, config.seed), None
        else:
            assert embeddings is not None
            material, start = of_faces(faces, embeddings, settings, config.seed, ranks)
        prior, people = start.prior if start else None, int(material.faces.identities.max()) + 1
        with seeded(config.seed):
            codes = torch.tensor(start.codes) if start else torch.randn(people, settings.code_dims)
            identities = Identities(codes.numpy(), mixed=min(settings.mixed, people // 2))
            generator = Generator(settings, codes, sketched=prior is not None)
            judge = _judge(material, start, guide, config, ranks)
            gan = adversarial_training(generator, judge, material, prior, identities, config, ranks)
        metrics = _pretrain(judge, material.faces, config, ranks, store, log)
        metrics |= run_steps("Training CIAGAN", gan, material.faces, config, ranks, store, log)
        details = Details(
            mixed=identities.mixed, prior=prior is not None, licences=[LICENCE] if start else []
        )
        card = Card(
            method="ciagan",
            subject="faces" if start else "bodies",
            target_dims=people,
            guide=sha256(guide) if guide else "",
            details=details.model_dump(),
        )
        with ranks.together():
            if ranks.first:
                _save(generator, material, prior, card, out)
    return metrics | {"identities": people, "training_photos": len(material.faces)}
