import multiprocessing
import os
import sys
from functools import partial

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest
import torch
from torch import nn

from facewright.data.crops import encode_crop
from facewright.data.faceset import write_faceset
from facewright.training.centres import random_centres
from facewright.training.recipes import Recipe
from facewright.training.recogniser import recogniser_trainee
from facewright.training.step import place, seeded


@pytest.fixture(scope="session")
def noise_faces(tmp_path_factory):
    """Eleven crops of noise, labelled 1, 3 and 7."""
    crops = np.random.default_rng(0).integers(0, 256, (11, 112, 112, 3), np.uint8)
    table = pa.table(
        {
            "face_id": np.arange(11),
            "identity_id": np.resize([1, 3, 7], 11),
            "crop": [encode_crop(crop) for crop in crops],
            "reason": pa.nulls(11, pa.string()),
        }
    )
    return write_faceset(tmp_path_factory.mktemp("noise") / "faces", [table], shards=2)


class Toy:
    """A linear backbone under the real head, on `noise_faces` with a class for each face."""

    def __init__(self, config, ranks, pretrained=False, batch_norm=False):
        with seeded(0):
            layers = [nn.AvgPool2d(28), nn.Flatten(), nn.Linear(48, 32), nn.Linear(32, 16)]
            self.backbone = nn.Sequential(*layers, *[nn.BatchNorm1d(16)] * batch_norm)
        place(self.backbone, config)
        optimiser = torch.optim.SGD(self.backbone.parameters(), 0.01, momentum=0.9)
        recipe = Recipe(self.backbone, 16, [optimiser], 0.01, 0.01, pretrained)
        classes = ranks.own(11)
        centres = 10 * random_centres(classes, 16, config)
        self.trainee = recogniser_trainee(recipe, centres, classes, np.arange(11), config, ranks)

    def state(self):
        centres, momentum = self.trainee.shard.tables
        return self.trainee.networks.state_dict() | {"centres": centres, "momentum": momentum}


@pytest.fixture(scope="session")
def toy():
    return Toy


def _be_rank(job, rank, size, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.environ["LOCAL_RANK"] = str(rank)
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/meeting", rank=rank, world_size=size
    )
    result = cloudpickle.dumps(job())
    torch.distributed.destroy_process_group()
    (folder / str(rank)).write_bytes(result)


@pytest.fixture
def start_ranks(request, tmp_path_factory):
    """Start `job()` on each rank of a new group, forked from a server that has loaded torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "facewright.training.recogniser", "pytest"])
    # The workers cannot import test modules.
    for module in (request.module, sys.modules[__name__]):
        cloudpickle.register_pickle_by_value(module)
    started = []

    def start(size, job):
        folder = tmp_path_factory.mktemp("ranks")
        calls = [cloudpickle.dumps(partial(_be_rank, job, r, size, folder)) for r in range(size)]
        group = [context.Process(target=_Pickled(call)) for call in calls]
        for process in group:
            process.start()
            started.append(process)
        return group, folder

    yield start
    for process in started:
        process.kill()
        process.join()


class _Pickled(bytes):
    """Arrives in another process as the object that cloudpickle made these bytes from."""

    def __reduce__(self):
        return cloudpickle.loads, (bytes(self),)


@pytest.fixture
def on_ranks(start_ranks):
    """Give what `job()` returns on each rank of a new group."""

    def run(size, job):
        group, folder = start_ranks(size, job)
        for process in group:
            process.join(180)
        assert [process.exitcode for process in group] == [0] * size
        return [cloudpickle.loads((folder / str(rank)).read_bytes()) for rank in range(size)]

    return run
