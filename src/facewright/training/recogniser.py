"""Trains a face recogniser with a margin softmax, and writes it as ONNX."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from facewright.arrays import IntArray
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.similarity.groups import Groups
from facewright.training.augment import augment
from facewright.training.batches import Batch, count_passes, to_images
from facewright.training.centres import class_means, random_centres
from facewright.training.collectives import gather_rows, replicate
from facewright.training.config import TrainConfig
from facewright.training.export import export_recogniser
from facewright.training.loop import Log, run_steps
from facewright.training.margin import MarginSoftmax, open_cone
from facewright.training.partial_fc import PartialFC
from facewright.training.ranks import Ranks, join
from facewright.training.recipes import Recipe, from_scratch, from_teacher
from facewright.training.step import Shard, Trainee, Update
from facewright.training.store import Store
from facewright.training.validation import validate

_FEWEST_EPOCHS_FROM_SCRATCH = 10
_FEWEST_FACES_FOR_BATCH_NORM = 16
_CENTRE_DECAY = 5e-4


def recogniser_trainee(
    recipe: Recipe,
    centres: Tensor,
    classes: slice,
    labels: IntArray,
    config: TrainConfig,
    ranks: Ranks,
) -> Trainee:
    """Join a backbone to the `centres` of this rank's `classes`. `labels` has each face's class."""
    decay = 0.0 if recipe.pretrained else _CENTRE_DECAY
    # A teacher's centres may be so alike that their pulls nearly cancel.
    rough = torch.bfloat16 if config.precision == "bf16" and not recipe.pretrained else torch.float
    head = PartialFC(centres, classes.start, config.sample_rate, recipe.centre_rate, decay, rough)
    softmax = MarginSoftmax(config, ranks).to(config.device)
    replica = replicate(recipe.backbone, config, ranks)
    network = torch.compile(replica) if config.compile else replica
    optimisers = [*recipe.optimisers, head.optimiser]

    def updates(batch: Batch) -> Iterator[Update]:
        own = network(augment(batch.images, config))
        # bf16 steps by 0.004 near 1, which is too coarse for cosines that are then scaled by 64.
        with torch.autocast(config.device, enabled=False):
            embeddings = gather_rows(own.float(), len(batch.all_positions), ranks)
            cosines, targets = head.score(embeddings, labels[batch.all_positions])
            if recipe.pretrained:
                cosines = open_cone(cosines, targets, ranks)
            loss, accuracy = softmax(cosines, targets, embeddings.norm(dim=1))
        yield Update(loss, optimisers, {"loss": loss, "accuracy": accuracy})

    tables = [centres, head.optimiser.velocity]
    shard = Shard(tables, classes, head.optimiser, lambda faces: head.sample(labels[faces]))
    networks = nn.ModuleList([recipe.backbone, softmax])
    return Trainee(networks, optimisers, updates, recipe.learning_rate, [replica], shard)


def _validating(log: Log, recipe: Recipe, faces: FaceSet, config: TrainConfig, steps: int) -> Log:
    """Add scores on held-out faces to the first report of each stretch of the run."""
    done = 0

    def with_scores(step: int, values: dict[str, float]) -> None:
        nonlocal done
        due = step * config.validations // steps
        log(step, values | (validate(recipe.backbone, faces, config) if due > done else {}))
        done = due

    return with_scores


def _require_people(people: int, ranks: Ranks) -> None:
    if people < 2:
        raise UserError(
            f"A recogniser learns to tell people apart, and the training faces show {people}. "
            "Add people to the source, or hold fewer out."
        )
    if people < ranks.size:
        raise UserError(
            f"The training faces show {people} people, too few to share among {ranks.size} ranks. "
            "Use fewer ranks."
        )


def _doubts(config: TrainConfig, epochs: float, ranks: int) -> Iterator[str]:
    """Say why training from scratch will disappoint, before it has taken days."""
    if epochs < _FEWEST_EPOCHS_FROM_SCRATCH:
        yield (
            f"and its steps are only {epochs:.1f} epochs: expect a poor model. Raise `epochs`, "
            "or set backbone=teacher."
        )
    at_once = config.batch_size // (ranks * count_passes(config, ranks))
    if at_once < _FEWEST_FACES_FOR_BATCH_NORM:
        yield (
            f"and its batch norm sees only {at_once} faces at once: expect a poor model. "
            "Raise batch_size, which counts all ranks: 128 for each suits a GPU."
        )


def train_recogniser(
    faces: FaceSet,
    teacher: Path,
    out: Path,
    config: TrainConfig,
    checkpoints: Path | Store | None = None,
    log: Log | None = None,
    validation: FaceSet | None = None,
) -> dict[str, float]:
    """Write the ONNX file `out`, and give the run's counts, last loss and training accuracy.

    Under torchrun, or with torch.distributed initialised, call it on every rank. The first alone
    writes `out`, reads `validation` and calls `log`, which gets the scores on those faces.

    `teacher` is read only if the backbone is `teacher`. Key the `checkpoints` by it, and delete
    them afterwards: they hold class centres, which are personal data.
    """
    people = Groups.of(faces.identities, np.ones(len(faces), bool))
    steps = config.steps_for(len(faces))
    with join(config.device) as ranks:
        _require_people(len(people), ranks)
        count_passes(config, ranks.size)
        epochs = steps * config.batch_size / len(faces)
        with ranks.together():
            if config.backbone == "teacher":
                recipe = from_teacher(teacher, len(people), config)
            else:
                recipe = from_scratch(config)
        classes = ranks.own(len(people))
        if recipe.pretrained:
            centres = class_means(recipe.backbone, faces, people, config, ranks)
        else:
            centres = random_centres(classes, recipe.dim, config)
            for doubt in _doubts(config, epochs, ranks.size) if ranks.first else ():
                print(f"  {config.backbone} starts from random weights, {doubt}", file=sys.stderr)
        labels = np.searchsorted(people.labels, faces.identities)
        trainee = recogniser_trainee(recipe, centres, classes, labels, config, ranks)
        if log and validation is not None:
            log = _validating(log, recipe, validation, config, steps)
        title = "Training the recogniser"
        metrics = run_steps(title, trainee, faces, config, ranks, checkpoints, log)
        with ranks.together():
            if ranks.first:
                export_recogniser(recipe.backbone, to_images(faces.crops(np.arange(2))), out)
    return metrics | {
        "faces": len(faces),
        "people": len(people),
        "epochs": epochs,
        "peak_learning_rate": recipe.learning_rate,
    }
