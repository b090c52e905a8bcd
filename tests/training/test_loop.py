import numpy as np
import pytest
import torch
from torch import nn

from facewright.errors import UserError
from facewright.training.config import RunConfig
from facewright.training.loop import Trainee, Update, place, run_steps, seeded

CONFIG = RunConfig(steps=12, batch_size=4, checkpoint_seconds=0)


def gan(config, poisoned=()):
    """Two networks and two optimisers, with batch norm and random numbers in each step."""
    with seeded(config.seed):
        maker = nn.Sequential(nn.Conv2d(3, 3, 16, 16), nn.BatchNorm2d(3), nn.Dropout())
        critic = nn.Conv2d(3, 1, 7)
    networks = nn.ModuleList([maker, critic])
    place(networks, config)
    optimisers = [torch.optim.Adam(network.parameters(), 0.01) for network in networks]
    calls = iter(range(config.steps))

    def updates(batch):
        made = maker(batch.images * (torch.inf if next(calls) in poisoned else 1))
        loss = (critic(made.detach()) + 1).square().mean()
        yield Update(loss, optimisers[1:], {"critic": loss})
        loss = (critic(made) - 1).square().mean()
        yield Update(loss, optimisers[:1], {"maker": loss})

    return Trainee(networks, optimisers, updates)


def slope(gradient):
    """One weight, whose loss falls with a constant gradient at a peak rate of 1."""
    network = nn.ParameterList([torch.zeros(())])
    optimiser = torch.optim.SGD(network.parameters(), 1.0)

    def updates(batch):
        yield Update(-gradient * network[0], [optimiser], {"weight": network[0].clone()})

    return Trainee(network, [optimiser], updates)


def stop_at(last_step):
    def log(step, values):
        if step >= last_step:
            raise KeyboardInterrupt

    return log


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_interrupted_run_ends_like_an_uninterrupted_one(noise_faces, tmp_path, precision):
    config = CONFIG.model_copy(update={"precision": precision})
    whole, resumed, logged = gan(config), gan(config), []
    expected = run_steps("test", whole, noise_faces, config)
    with pytest.raises(KeyboardInterrupt):
        run_steps("test", gan(config), noise_faces, config, tmp_path, stop_at(6))
    result = run_steps(
        "test", resumed, noise_faces, config, tmp_path, lambda s, _: logged.append(s)
    )
    assert logged == list(range(6, 13))
    assert result == expected
    torch.testing.assert_close(
        resumed.networks.state_dict(), whole.networks.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize("change", ["faces", "labels", "settings"])
def test_checkpoint_of_another_run_is_refused_and_kept(noise_faces, tmp_path, change):
    run_steps("test", gan(CONFIG), noise_faces, CONFIG, tmp_path)
    before = (tmp_path / "checkpoint.pt").read_bytes()
    faces, config = {
        "faces": (noise_faces.select(np.arange(11)[::-1]).relabel(noise_faces.identities), CONFIG),
        "labels": (noise_faces.relabel(np.arange(11)), CONFIG),
        "settings": (noise_faces, CONFIG.model_copy(update={"steps": 20})),
    }[change]
    with pytest.raises(UserError, match="other faces, labels or settings"):
        run_steps("test", gan(config), faces, config, tmp_path)
    assert (tmp_path / "checkpoint.pt").read_bytes() == before


@pytest.mark.parametrize("kept_bytes", [0, 100, 9000])
def test_truncated_checkpoint_is_a_clear_error(noise_faces, tmp_path, kept_bytes):
    run_steps("test", gan(CONFIG), noise_faces, CONFIG, tmp_path)
    file = tmp_path / "checkpoint.pt"
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(UserError, match="damaged"):
        run_steps("test", gan(CONFIG), noise_faces, CONFIG, tmp_path)


def test_infinite_batches_are_skipped_counted_and_leave_no_trace(noise_faces):
    config = RunConfig(steps=24, batch_size=2)
    trainee = gan(config, poisoned=range(1, 24, 2))
    result = run_steps("test", trainee, noise_faces, config)
    assert result["skipped_steps"] == 12
    assert np.isfinite(list(result.values())).all()
    assert all(tensor.isfinite().all() for tensor in trainee.networks.state_dict().values())


@pytest.mark.parametrize(("steps", "first", "stop"), [(20, 3, 13), (3, 0, 3)])
def test_run_of_infinite_batches_stops_training(noise_faces, steps, first, stop):
    config = RunConfig(steps=steps, batch_size=2)
    with pytest.raises(UserError, match=f"diverged at step {stop}:"):
        run_steps("test", gan(config, poisoned=range(first, steps)), noise_faces, config)


@pytest.mark.parametrize(("gradient", "clipped"), [(2, 2), (100, 5)])
def test_steps_warm_up_decay_and_are_clipped(noise_faces, gradient, clipped):
    weights = []
    config = RunConfig(steps=6, batch_size=2, warmup_share=0.4)
    run_steps(
        "t", slope(gradient), noise_faces, config, log=lambda _, v: weights.append(v["weight"])
    )
    rates = np.array([1 / 3, 2 / 3, 1, 3 / 4, 2 / 4])
    np.testing.assert_allclose(np.diff(weights), clipped * rates, rtol=1e-5)


def test_log_gets_averages_since_its_last_call(noise_faces):
    logged = {}
    config = RunConfig(steps=51, batch_size=2, warmup_share=0)
    result = run_steps("test", slope(1), noise_faces, config, log=logged.__setitem__)
    weights = np.cumsum([0, *np.arange(51, 0, -1) / 51])
    assert list(logged) == list(range(1, 52, 2))
    assert logged[5]["weight"] == pytest.approx(weights[3:5].mean())
    assert result["weight"] == pytest.approx(weights[49:51].mean())


def test_training_leaves_the_callers_random_numbers_alone(noise_faces):
    before = torch.get_rng_state()
    run_steps("test", gan(CONFIG), noise_faces, CONFIG)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(UserError, match="no GPU"):
        gan(RunConfig(device="cuda"))
