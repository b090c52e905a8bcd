"""Trains a face recogniser with a margin softmax, and writes it as ONNX."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.files import atomic
from facewright.models.gradients import OnnxModule
from facewright.similarity.groups import Groups
from facewright.training.batches import Batch, mirror, to_images
from facewright.training.config import TrainConfig
from facewright.training.export import check_onnx, export_onnx
from facewright.training.loop import Log, Trainee, Update, run_steps
from facewright.training.margin import Margin, margin_softmax, open_cone
from facewright.training.recipes import Recipe, from_scratch, from_teacher

_FEWEST_EPOCHS_FROM_SCRATCH = 10


def _trainee(recipe: Recipe, labels: Tensor, config: TrainConfig) -> Trainee:
    margin = Margin(config.arc_margin, config.cosine_margin, config.scale)

    def updates(batch: Batch) -> Iterator[Update]:
        embeddings = recipe.backbone(mirror(batch.images))
        cosines, targets = recipe.head(embeddings, labels[batch.positions])
        if config.backbone == "teacher":
            cosines = open_cone(cosines, targets)
        loss = margin_softmax(cosines, targets, margin)
        accuracy = (cosines.argmax(1) == targets).float().mean()
        yield Update(loss, recipe.optimisers, {"loss": loss, "accuracy": accuracy})

    return Trainee(nn.ModuleList([recipe.backbone, recipe.head]), recipe.optimisers, updates)


def _save(backbone: nn.Module, examples: Tensor, out: Path) -> None:
    if isinstance(backbone, OnnxModule):
        with atomic(out) as partial:
            backbone.save_onnx(partial)
            check_onnx(backbone.cpu(), [examples], partial)
    else:
        export_onnx(backbone, {"faces": examples}, "embeddings", out)


def train_recogniser(
    faces: FaceSet,
    teacher: Path,
    out: Path,
    config: TrainConfig,
    checkpoints: Path | None = None,
    log: Log | None = None,
) -> dict[str, float]:
    """Write the ONNX file `out`, and give the run's counts, last loss and training accuracy.

    `teacher` is read only if the backbone is `teacher`. Key the `checkpoints` folder by it, and
    delete the folder afterwards: it holds class centres, which are personal data.
    """
    people = Groups.of(faces.identities, np.ones(len(faces), bool))
    if len(people) < 2:
        raise UserError(
            f"A recogniser learns to tell people apart, and the training faces show {len(people)}. "
            "Add people to the source, or hold fewer out."
        )
    epochs = config.steps * config.batch_size / len(faces)
    if config.backbone == "teacher":
        recipe = from_teacher(teacher, faces, people, config)
    else:
        if epochs < _FEWEST_EPOCHS_FROM_SCRATCH:
            print(
                f"  {config.backbone} starts from random weights, and {config.steps} steps are "
                f"only {epochs:.1f} epochs: expect a poor model. Raise `steps`, or set "
                "backbone=teacher.",
                file=sys.stderr,
            )
        recipe = from_scratch(len(people), config)
    labels = torch.from_numpy(np.searchsorted(people.labels, faces.identities)).to(config.device)
    trainee = _trainee(recipe, labels, config)
    metrics = run_steps("Training the recogniser", trainee, faces, config, checkpoints, log)
    _save(recipe.backbone, to_images(faces.crops(np.arange(2))), out)
    return metrics | {
        "faces": len(faces),
        "people": len(people),
        "epochs": epochs,
        "peak_learning_rate": recipe.learning_rate,
    }
