import math

import numpy as np
import pytest
import torch

from facewright.deid.ciagan.networks import Generator as Network
from facewright.deid.ciagan.training import train_ciagan
from facewright.deid.generator import Generator
from facewright.errors import UserError
from facewright.jobs.train_config import deid_settings


class KilledError(Exception):
    pass


@pytest.mark.slow
def test_a_run_killed_in_each_of_its_parts_gives_the_same_bytes(ciagan, brief, tmp_path):
    whole, call, _ = ciagan
    config, seen = brief.model_copy(update={"checkpoint_seconds": 0}), []

    def log(step, values):
        seen.append(("gan" if "contrastive_loss" in values else "pretraining", step))
        if step == 2 and seen.count(seen[-1]) == 1:
            raise KilledError

    call = call | {"out": tmp_path / "out", "checkpoints": tmp_path / "state", "log": log}
    for _ in range(2):
        with pytest.raises(KilledError):
            train_ciagan(**call, config=config)
        assert not call["out"].exists()
    train_ciagan(**call, config=config)
    assert seen == [("pretraining", n) for n in (1, 2, 2)] + [("gan", n) for n in (1, 2, 2, 3)]
    for file in whole.iterdir():
        assert (call["out"] / file.name).read_bytes() == file.read_bytes(), file.name


@pytest.mark.parametrize("labels", [np.arange(120), np.arange(120) % 5])
def test_too_few_labelled_people_are_refused(ciagan, brief, tmp_path, labels):
    call = ciagan[1] | {"faces": ciagan[1]["faces"].relabel(labels)}
    with pytest.raises(UserError, match="needs 6 to mix"):
        train_ciagan(**call, out=tmp_path / "out", config=brief)
    assert not list(tmp_path.iterdir())


def paper(*overrides):
    return deid_settings("deid=ciagan_paper", *overrides).deid


def test_the_papers_photo_and_identity_meet_as_256_by_4_by_4():
    network = Network(paper().ciagan, torch.randn(6, 128), sketched=False)
    with torch.no_grad():
        assert network.encoder.shrink.shape == (128, 112)
        assert network.encoder(torch.zeros(1, 6, 112, 112)).shape == (1, 256, 4, 4)
        assert network.identity(network.codes[:1]).shape == (1, 256, 4, 4)


@pytest.mark.slow
def test_the_papers_size_trains_and_runs(ciagan, tmp_path):
    call, out = ciagan[1], tmp_path / "out"
    config = paper("deid.steps=3", "deid.batch_size=2", "deid.ciagan.identities=8")
    metrics = train_ciagan(**call, out=out, config=config)
    assert metrics["skipped_steps"] == 0
    assert "reconstruction_loss" not in metrics
    names = ("pretraining_proxy_nca", "contrastive", "adversarial", "discriminator", "identity")
    assert all(math.isfinite(metrics[f"{name}_loss"]) for name in names)
    generator, crops = Generator(out), call["faces"].crops(np.array([0, 0]))
    first, second = generator.replace(crops, generator.targets([bytes(32), b"1" * 32])).crops
    assert np.array_equal(first[:15], crops[0, :15])
    assert np.abs(first[50:90, 40:70] - crops[0, 50:90, 40:70].astype(int)).mean() > 10
    assert first.shape == second.shape
