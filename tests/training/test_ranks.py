import os
import shutil
import signal
import time
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import torch
import torch.distributed as dist

from facewright.deid.config import DeidConfig
from facewright.deid.iirc.runtime import GENERATOR_FILE
from facewright.deid.iirc.training import train_iirc
from facewright.errors import UserError
from facewright.training import checkpoints, heartbeat
from facewright.training.config import TrainConfig
from facewright.training.loop import run_steps
from facewright.training.ranks import join
from facewright.training.recogniser import train_recogniser

pytestmark = pytest.mark.slow

CONFIG = TrainConfig(steps=6, batch_size=13, checkpoint_seconds=0, jitter=0)
SHARDED = ("centres", "momentum")


def changed(**settings):
    return CONFIG.model_copy(update=settings)


def stop_at(last_step):
    def log(step, values):
        if step >= last_step:
            raise UserError("interrupted")

    return log


@pytest.fixture
def train(toy, noise_faces):
    """A job that trains the toy as far as `log` lets it, and gives its state."""

    def job(config, folder=None, log=None, mirrored=True, **kind):
        with join(config.device) as ranks, pytest.MonkeyPatch.context() as patch:
            patch.setattr(checkpoints, "_PIECE_BYTES", 256)
            model = toy(config, ranks, **kind)
            if not mirrored:  # Which faces are mirrored depends on the rank that holds them.
                model.backbone.register_forward_pre_hook(lambda _, x: x[0] + x[0].flip(3))
            with suppress(UserError):
                run_steps("test", model.trainee, noise_faces, config, ranks, folder, log)
            return model.state()

    return job


def joined(states):
    """The whole state, less batch norm's count of passes, which nothing reads."""
    shared = {name: value for name, value in states[0].items() if "num_batches" not in name}
    return shared | {name: torch.cat([state[name] for state in states]) for name in SHARDED}


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize(("size", "most"), [(1, 4), (2, None), (3, 4)])
def test_ranks_and_accumulation_train_the_same_weights_as_one_pass(on_ranks, train, size, most):
    expected = train(CONFIG, mirrored=False)
    for name in ("1.running_mean", "1.running_std", "1.running_count"):
        del expected[name]
    states = on_ranks(size, partial(train, changed(faces_per_pass=most), mirrored=False))
    for state in states:
        assert_same(state["0.2.weight"], states[0]["0.2.weight"])
    actual = {name: joined(states)[name] for name in expected}
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("before", "after"), [(2, [1, 3]), (4, [3])])
def test_checkpoint_resumes_on_other_ranks_with_the_same_centres_and_momentum(
    on_ranks, train, tmp_path, before, after
):
    config = changed(sample_rate=0.5, sub_centres=2)
    saved = joined(on_ranks(before, partial(train, config, tmp_path)))
    assert len(saved["centres"]) == 11
    assert saved["momentum"].all()
    for size in after:
        assert_same(joined(on_ranks(size, partial(train, config, tmp_path, stop_at(0)))), saved)


def test_run_that_changes_its_ranks_keeps_its_schedule_and_place_in_the_data(
    on_ranks, train, tmp_path
):
    job = partial(train, CONFIG, mirrored=False)
    on_ranks(2, partial(job, tmp_path, stop_at(3)))
    halfway = joined(on_ranks(3, partial(job, tmp_path, stop_at(5))))
    resumed, whole = job(tmp_path), job()
    assert not torch.allclose(halfway["centres"], whole["centres"], rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(resumed, whole, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("private_folders", [False, True])
def test_interrupted_ranks_end_with_the_same_weights(on_ranks, train, tmp_path, private_folders):
    def job():
        results = []
        for precision in ["bf16"] if private_folders else ["fp32", "fp16"]:
            config = changed(precision=precision, sample_rate=0.5, adaptive_margin=0.2)
            folder = tmp_path / precision / str(dist.get_rank() * private_folders)
            run, logged = partial(train, config, batch_norm=True), {}
            run(folder, stop_at(4))
            results.append((run(folder, logged.__setitem__), run(), list(logged)))
        return results

    for by_rank in zip(*on_ranks(3, job), strict=True):
        resumed, whole, logged = zip(*by_rank, strict=True)
        assert logged == ([4, 5, 6], [], [])
        assert_same(joined(resumed), joined(whole))


def test_one_ranks_bad_batch_or_piece_is_seen_by_all(on_ranks, toy, noise_faces, tmp_path):
    def job():
        with join("cpu") as ranks:
            model, gains = toy(CONFIG, ranks), iter([1, torch.inf if ranks.rank else 1, 1, 1, 1, 1])
            model.backbone.register_forward_pre_hook(lambda _, x: x[0] * next(gains))
            metrics = run_steps("test", model.trainee, noise_faces, CONFIG, ranks, tmp_path)
            if ranks.rank:
                next(tmp_path.glob("*-rows-5.pt")).unlink()
            with pytest.raises(UserError, match=r"rows-5\.pt is damaged or gone"):
                run_steps("test", model.trainee, noise_faces, CONFIG, ranks, tmp_path)
            return metrics, model.state()

    (first, state), (second, _) = on_ranks(2, job)
    assert first == second
    assert first["skipped_steps"] == 1
    assert all(tensor.isfinite().all() for tensor in state.values())


def be_impatient():
    assert heartbeat.SILENCE_SECONDS + heartbeat.GRACE_SECONDS < 55
    heartbeat.SILENCE_SECONDS, heartbeat.GRACE_SECONDS = 4, 1


@pytest.mark.parametrize("fate", ["exits", "raises", "freezes"])
def test_rank_that_stops_early_makes_the_others_fail(start_ranks, train, fate):
    def stop(step, values):
        if fate == "exits":
            os._exit(0)
        if fate == "freezes":
            os.kill(os.getpid(), signal.SIGSTOP)
        raise KeyError

    def job():
        be_impatient()
        try:
            train(CONFIG, log=stop)
        except KeyError:
            time.sleep(100)  # Its sockets stay open.

    [_, *others], _ = start_ranks(3, job)
    for process in others:
        process.join(60)
        assert process.exitcode == 1


def test_rank_that_is_busy_for_longer_than_the_timeout_is_waited_for(on_ranks, train):
    def job():
        be_impatient()
        return train(changed(steps=1), log=lambda *_: time.sleep(7))

    assert joined(on_ranks(2, job))["momentum"].all()


def test_recogniser_and_generator_train_on_two_ranks(
    on_ranks, orl_faces, orl_embeddings, offline_pack, tmp_path
):
    rows = np.arange(0, len(orl_faces), 7)
    faces, embeddings = orl_faces.select(rows), np.asarray(orl_embeddings[rows])
    teacher = offline_pack.recogniser
    gan = DeidConfig(
        steps=3, batch_size=9, faces_per_pass=4, iirc={"width": 4}, checkpoint_seconds=0
    )

    def job():
        folder, logged = tmp_path / str(dist.get_rank()), {}
        tuning = changed(steps=2, batch_size=5)
        metrics = train_recogniser(faces, teacher, folder / "model.onnx", tuning)
        generate = partial(train_iirc, faces, embeddings, teacher, config=gan)
        with pytest.raises(UserError, match="interrupted"):
            generate(folder / "resumed", checkpoints=tmp_path / "state", log=stop_at(2))
        generate(folder / "resumed", checkpoints=tmp_path / "state", log=logged.__setitem__)
        return metrics, generate(folder / "whole"), list(logged)

    first, second = on_ranks(2, job)
    assert first[:2] == second[:2]
    assert (first[2], second[2]) == ([2, 3], [])
    assert (tmp_path / "0" / "model.onnx").exists()
    assert not (tmp_path / "1").exists()
    resumed, whole = (tmp_path / "0" / name / GENERATOR_FILE for name in ("resumed", "whole"))
    assert resumed.read_bytes() == whole.read_bytes()


def test_more_ranks_than_people_is_a_clear_error(on_ranks, noise_faces, tmp_path):
    def job():
        with pytest.raises(UserError) as error:
            train_recogniser(noise_faces, tmp_path / "teacher.onnx", tmp_path / "out", CONFIG)
        return str(error.value)

    assert all("3 people, too few to share among 4" in message for message in on_ranks(4, job))


@pytest.mark.gpu
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_gpus_train_like_the_cpu_and_their_checkpoint_resumes_on_it(
    on_ranks, train, tmp_path, size, precision
):
    if torch.cuda.device_count() < size:
        pytest.skip(f"needs {size} GPUs")
    config = changed(precision=precision)

    def job():
        state = train(changed(precision=precision, device="cuda"), tmp_path, mirrored=False)
        assert state["centres"].is_cuda
        return {name: tensor.cpu() for name, tensor in state.items()}

    on_gpus = joined(on_ranks(size, job))
    assert_same(train(config, tmp_path, stop_at(0)), on_gpus)
    expected = train(config, mirrored=False)
    torch.testing.assert_close(on_gpus["centres"], expected["centres"], rtol=0, atol=0.01)


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_compiled_backbone_trains_the_same_weights(train, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.testing.assert_close(train(changed(compile=True)), train(CONFIG), rtol=1e-3, atol=1e-4)
    assert any(tmp_path.rglob("*.py"))
