"""The recognisers that judge a candidate."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from facewright.arrays import FloatArray
from facewright.errors import UserError
from facewright.similarity.vectors import normalise

Role = Literal["guide", "independent", "attacker"]

_COMPARED_WEIGHTS = 1024
_RELATED = 0.5


@dataclass(frozen=True)
class Judge:
    """A recogniser, and where it stands towards the generator."""

    name: str
    role: Role
    model: Path
    about: str
    """What it is, for the reader of a report."""
    trained_here: bool = False
    """If so, it is heard only on the people whom it did not train on."""


def _weights(model: Path) -> dict[int, list[FloatArray]]:
    """Give the start of each large tensor, centred and of unit length, by the tensor's size."""
    graph, found = onnx.load(model).graph, defaultdict(list)
    constants = [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
    for tensor in (*graph.initializer, *constants):
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype.kind in "fiu" and np.squeeze(values).ndim > 1:
            start = values.ravel()[:_COMPARED_WEIGHTS].astype(np.float32)
            if len(start) == _COMPARED_WEIGHTS:
                found[values.size].append(normalise(start - start.mean()))
    return found


def share_weights(first: Path, second: Path) -> bool:
    """Say whether one recogniser is a copy of the other, or was fine-tuned or quantised from it.

    Layers that were trained apart are uncorrelated, even in one architecture. A quarter of the
    smaller network's must be related, as a few may be fixed preprocessing.
    """
    ours, theirs = _weights(first), _weights(second)
    related = sum(
        int(np.sum((np.array(ours[size]) @ np.array(theirs[size]).T).max(axis=1) > _RELATED))
        for size in ours.keys() & theirs.keys()
    )
    layers = min(sum(map(len, weights.values())) for weights in (ours, theirs))
    return 4 * related > layers or first.read_bytes() == second.read_bytes()


def require_independent(judge: Judge, guide: Judge) -> None:
    """Refuse a judge that the generator has, in effect, been trained to fool."""
    if share_weights(judge.model, guide.model):
        setting = "judge.seed" if judge.trained_here else f"audit.recognisers.{judge.name}"
        raise UserError(
            f"{setting}: {judge.about} shares weights with the recogniser that guides the "
            "generator, so it is no independent judge. Change this setting."
        )
