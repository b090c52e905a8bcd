"""Settings left at `auto`: chosen once to fit the data and the hardware, then written down."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import IntArray
from facewright.cleaning.config import MIN_FACES
from facewright.cleaning.split import Role, assign_roles, suggest_shares
from facewright.cluster.config import ComputeConfig
from facewright.config import Device, Precision
from facewright.data.ids import identity_id
from facewright.deid import config as deid
from facewright.device import DeviceChoice, chosen_device, on_device, torch_gpus
from facewright.errors import UserError
from facewright.ingest.config import MOST_SHARDS
from facewright.parallel import cores
from facewright.training import config as training
from facewright.workspace.settings import flatten

_TRAINED = ("student", "train", "deid", "judge", "attacker")
AUTOMATIC = (
    "ingest.shards",
    "split.test_share",
    "split.validation_share",
    *(f"{model}.{name}" for model in _TRAINED for name in ("device", "precision", "steps")),
)
_STEPS_DEPEND_ON = ("backbone", "batch_size", "device")
_FACES_PER_SHARD = 50_000
_USUAL_PHOTOS = 10
_FEWEST_ASSUMED_PEOPLE = 10


def left_at_auto(values: Mapping[str, Any]) -> list[str]:
    """List the settings that are to be chosen."""
    flat = flatten(values)
    return [key for key in AUTOMATIC if flat.get(key) == "auto"]


def fill(values: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each `auto` with its chosen value, or leave the setting out if there is none."""
    filled = {
        key: dict(part) if isinstance(part, Mapping) else part for key, part in values.items()
    }
    for key in left_at_auto(values):
        section, name = key.split(".")
        del filled[section][name]
        if key in chosen:
            filled[section][name] = chosen[key]
    return filled


def without_stale(values: Mapping[str, Any], resolved: Mapping[str, Any]) -> dict[str, Any]:
    """Forget steps that were chosen for other settings, and note the present ones."""
    kept, flat = dict(resolved), flatten(values)
    _refuse_the_cpu_for_cuda(flat, resolved)
    for model in _TRAINED:
        if flat.get(f"{model}.steps") != "auto":
            continue
        causes = ("method", "device") if model == "deid" else _STEPS_DEPEND_ON
        given = ((name, flat.get(f"{model}.{name}", "auto")) for name in causes)
        present = " ".join(f"{k}={v}" for k, v in given if v not in ("auto", "teacher", "iirc"))
        if kept.pop(note := f"{model}.steps_chosen_for", "") != present:
            kept.pop(f"{model}.steps", None)
        if present:
            kept[note] = present
    return kept


def _refuse_the_cpu_for_cuda(flat: Mapping[str, Any], resolved: Mapping[str, Any]) -> None:
    """Choosing anew instead would retrain every model without being asked to."""
    if chosen_device(flat.get("compute.device", "auto")) != "cuda":
        return
    for key in (f"{model}.device" for model in _TRAINED):
        if flat.get(key) == "auto" and resolved.get(key) == "cpu":
            raise UserError(
                f"resolved.yaml: {key} is cpu, but cuda is asked for. To train again on the GPU, "
                f"delete the lines of {', '.join(_TRAINED)} there. Or set {key}=cpu."
            )


def _people(photos: pa.Table, salt: bytes) -> tuple[IntArray, IntArray]:
    """Give the ids of the people, and each photo's place among them."""
    labelled = photos.filter(pc.not_equal(photos["label"], ""))
    labels = labelled["label"].combine_chunks().dictionary_encode()
    people = np.array([identity_id(salt, label) for label in labels.dictionary.to_pylist()], int)
    person = labels.indices.to_numpy()
    unlabelled = (
        len(photos) - pc.is_in(photos["source"], labelled["source"].unique()).to_numpy().sum()
    )
    if not unlabelled:
        return people, person
    # Who is in a source without labels is only known after ingest. Until then, assume a usual
    # number of photos each, and ids that are evenly spread, as real ones are on average.
    count = max(unlabelled // _USUAL_PHOTOS, _FEWEST_ASSUMED_PEOPLE)
    assumed = ((np.arange(count) + 0.5) / count * np.iinfo(np.int64).max).astype(np.int64)
    places = len(people) + np.arange(count).repeat(_USUAL_PHOTOS)
    return np.concatenate([people, assumed]), np.concatenate([person, places])


def shards_for(faces: int) -> int:
    """Give a power of two that keeps shards small, within the limit of the setting."""
    return min(1 << max(1, math.ceil(math.log2(faces / _FACES_PER_SHARD))), MOST_SHARDS)


def choose(values: Mapping[str, Any], listing: pa.Table, salt: bytes) -> dict[str, Any]:
    """Give a value for every automatic setting, by rule: the same inputs give the same values."""
    people, person = _people(listing.filter(listing["reason"].is_null()), salt)
    shares = suggest_shares(people[person])
    enough = np.bincount(person)[person] >= MIN_FACES
    faces = int(np.sum(enough & (assign_roles(people[person], shares) == Role.TRAIN)))

    chosen: dict[str, Any] = {
        "ingest.shards": shards_for(len(person)),
        "split.test_share": shares.test_share,
        "split.validation_share": shares.validation_share,
    }
    for model in _TRAINED:
        given = {key: value for key, value in values[model].items() if value != "auto"}
        fitting = choose_training(model, given, faces, ComputeConfig(**values["compute"]))
        chosen |= {f"{model}.{name}": value for name, value in fitting.items()}
    return chosen


def choose_training(
    model: str, given: Mapping[str, Any], faces: int, compute: ComputeConfig
) -> dict[str, Any]:
    """Give one model's automatic settings. A cluster cannot be asked, and is taken to have GPUs."""
    on_cluster = compute.launcher != "local"
    device = given.get("device") or ("cuda" if on_cluster else _device(compute.device))
    assumed = on_cluster and device == "cuda"
    precision = given.get("precision") or ("bf16" if assumed else _precision(device))
    hardware = (faces, device, precision, cores())
    if model == "deid":
        steps = deid.suggest_steps(*hardware, given.get("method", "iirc"))
    else:
        network = {key: given[key] for key in _STEPS_DEPEND_ON if key in given}
        lengths = training.suggest_steps(*hardware, training.TrainConfig(**network))
        steps = lengths["student" if model in ("student", "attacker") else "train"]
    return {"device": device, "precision": precision, "steps": steps}


def _device(setting: DeviceChoice) -> Device:
    with on_device(chosen_device(setting)):
        return "cuda" if torch_gpus() else "cpu"


def _precision(device: Device) -> Precision:
    import torch

    # Where the hardware has no bf16 arithmetic, torch emulates it, several times slower than fp32.
    if device == "cuda":
        native = torch.cuda.is_available() and torch.cuda.is_bf16_supported(False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bf16" if native else "fp32"
