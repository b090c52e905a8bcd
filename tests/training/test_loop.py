import numpy as np
import pytest
import torch
from torch import nn

from facewright.errors import UserError
from facewright.training import loop
from facewright.training.config import RunConfig, TrainConfig
from facewright.training.ranks import Ranks
from facewright.training.step import Trainee, Update, place, seeded
from facewright.training.store import Folder
from facewright.training.tally import Tally

CONFIG = RunConfig(steps=12, batch_size=4, checkpoint_seconds=0)


def run_steps(trainee, faces, config, checkpoints=None, log=None):
    return loop.run_steps("test", trainee, faces, config, Ranks(), checkpoints, log)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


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

    return Trainee(networks, optimisers, updates, 0.01)


def slope(gradient):
    """One weight, whose loss falls with a constant gradient at a peak rate of 1."""
    network = nn.ParameterList([torch.zeros(())])
    optimiser = torch.optim.SGD(network.parameters(), 1.0)

    def updates(batch):
        yield Update(-gradient * network[0], [optimiser], {"weight": network[0].clone()})

    return Trainee(network, [optimiser], updates, 1.0)


def stop_at(last_step):
    def log(step, values):
        if step >= last_step:
            raise KeyboardInterrupt

    return log


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_interrupted_run_ends_like_an_uninterrupted_one(noise_faces, tmp_path, precision):
    config = CONFIG.model_copy(update={"precision": precision})
    whole, resumed, logged = gan(config), gan(config), []
    expected = run_steps(whole, noise_faces, config)
    with pytest.raises(KeyboardInterrupt):
        run_steps(gan(config), noise_faces, config, tmp_path, stop_at(6))
    result = run_steps(resumed, noise_faces, config, tmp_path, lambda s, _: logged.append(s))
    assert logged == list(range(6, 13))
    assert result == expected
    torch.testing.assert_close(
        resumed.networks.state_dict(), whole.networks.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize("change", ["faces", "labels", "settings"])
def test_checkpoint_of_another_run_is_refused_and_kept(noise_faces, tmp_path, change):
    run_steps(gan(CONFIG), noise_faces, CONFIG, tmp_path)
    before = contents(tmp_path)
    faces, config = {
        "faces": (noise_faces.select(np.arange(11)[::-1]).relabel(noise_faces.identities), CONFIG),
        "labels": (noise_faces.relabel(np.arange(11)), CONFIG),
        "settings": (noise_faces, CONFIG.model_copy(update={"steps": 20})),
    }[change]
    with pytest.raises(UserError, match="other faces, labels or settings"):
        run_steps(gan(config), faces, config, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kept_bytes", [0, 100])
@pytest.mark.parametrize("name", ["*.json", "*.pt"])
def test_truncated_checkpoint_is_a_clear_error(noise_faces, tmp_path, name, kept_bytes):
    run_steps(gan(CONFIG), noise_faces, CONFIG, tmp_path)
    [file] = tmp_path.glob(name)
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(UserError, match="damaged"):
        run_steps(gan(CONFIG), noise_faces, CONFIG, tmp_path)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_infinite_batches_are_skipped_counted_and_leave_no_trace(noise_faces, precision):
    config = RunConfig(steps=24, batch_size=2, precision=precision)
    trainee = gan(config, poisoned=range(1, 24, 2))
    result = run_steps(trainee, noise_faces, config)
    assert result["skipped_steps"] == 12
    assert np.isfinite(list(result.values())).all()
    assert all(tensor.isfinite().all() for tensor in trainee.networks.state_dict().values())


@pytest.mark.parametrize(("steps", "first", "stop"), [(20, 3, 13), (3, 0, 3)])
def test_run_of_infinite_batches_stops_training(noise_faces, steps, first, stop):
    config = RunConfig(steps=steps, batch_size=2)
    with pytest.raises(UserError, match=f"diverged at step {stop}:"):
        run_steps(gan(config, poisoned=range(first, steps)), noise_faces, config)


@pytest.mark.parametrize(("gradient", "clipped"), [(2, 2), (100, 5)])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_steps_warm_up_decay_and_are_clipped(noise_faces, gradient, clipped, precision):
    weights = []
    config = RunConfig(steps=6, batch_size=2, warmup_share=0.4, precision=precision)
    run_steps(slope(gradient), noise_faces, config, log=lambda _, v: weights.append(v["weight"]))
    rates = np.array([1 / 3, 2 / 3, 1, 3 / 4, 2 / 4])
    np.testing.assert_allclose(np.diff(weights), clipped * rates, rtol=1e-5)


def test_log_gets_averages_since_its_last_call(noise_faces):
    logged = {}
    config = RunConfig(steps=51, batch_size=2, warmup_share=0)
    result = run_steps(slope(1), noise_faces, config, log=logged.__setitem__)
    weights = np.cumsum([0, *np.arange(51, 0, -1) / 51])
    assert list(logged) == list(range(1, 52, 2))
    assert logged[5]["weight"] == pytest.approx(weights[3:5].mean())
    assert result["weight"] == pytest.approx(weights[49:51].mean())


def test_training_leaves_the_callers_random_numbers_alone(noise_faces):
    before = torch.get_rng_state()
    run_steps(gan(CONFIG), noise_faces, CONFIG)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(UserError, match="no GPU"):
        gan(RunConfig(device="cuda"))


def test_resumed_half_precision_run_keeps_its_loss_scale(noise_faces, tmp_path):
    config, logged = CONFIG.model_copy(update={"precision": "fp16"}), {}
    with pytest.raises(KeyboardInterrupt):
        run_steps(gan(config, poisoned=[1, 2, 4]), noise_faces, config, tmp_path, stop_at(7))
    result = run_steps(gan(config), noise_faces, config, tmp_path, logged.__setitem__)
    assert logged[7]["loss_scale"] == Tally().loss_scale / 8
    assert result["skipped_steps"] == 3


def test_loss_scale_recovers_after_many_good_steps():
    tally = Tally()
    for values in [None, *[{}] * 500]:
        tally.count(values)
    assert tally.loss_scale == Tally().loss_scale


def test_log_gets_rate_speed_and_memory_and_the_result_gets_no_timing(noise_faces):
    logged = {}
    result = run_steps(gan(CONFIG), noise_faces, CONFIG, log=logged.__setitem__)
    assert (logged[2]["learning_rate"], logged[11]["epoch"]) == (0.01, 4)
    assert logged[2]["faces_per_second"] > 0
    assert 0.05 < logged[2]["peak_memory_gb"] < 100
    assert set(result) == {"critic", "maker", "steps", "skipped_steps"}


@pytest.mark.parametrize("changes", range(8, 14))
def test_crash_at_any_point_of_a_save_leaves_a_whole_checkpoint(
    toy, noise_faces, tmp_path, changes
):
    config = TrainConfig(steps=5, batch_size=4, sample_rate=0.5, checkpoint_seconds=0)
    left = iter(range(changes, -1, -1))

    class Crashing(Folder):
        def write(self, name, data):
            super().write(name, data)
            self.count()

        def delete(self, name):
            super().delete(name)
            self.count()

        def count(self):
            if not next(left):
                raise KeyboardInterrupt

    whole, resumed, logged = toy(config, Ranks()), toy(config, Ranks()), {}
    run_steps(whole.trainee, noise_faces, config)
    with pytest.raises(KeyboardInterrupt):
        run_steps(toy(config, Ranks()).trainee, noise_faces, config, Crashing(tmp_path))
    run_steps(resumed.trainee, noise_faces, config, tmp_path, logged.__setitem__)
    assert min(logged) > 2
    torch.testing.assert_close(resumed.state(), whole.state(), rtol=0, atol=0)


def test_folder_that_cannot_be_written_is_a_clear_error_before_training(noise_faces, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="cannot write a checkpoint"):
        run_steps(gan(CONFIG), noise_faces, CONFIG, tmp_path / "file", stop_at(1))
