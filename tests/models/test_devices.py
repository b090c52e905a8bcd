import os
import subprocess
import sys
import time
from unittest.mock import patch

import cv2
import numpy as np
import onnxruntime
import pytest

from facewright import device, parallel
from facewright.device import DEVICE_VARIABLE, chosen_device, gpus_for, on_device
from facewright.errors import UserError
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.latency import measure_latency
from facewright.ingest.cache import recipe_hash
from facewright.models import embed, runtime
from facewright.models.detect import load_detector
from facewright.models.embed import Recogniser
from facewright.models.runtime import RUNTIME_ERRORS, is_on_gpu, open_session
from facewright.parallel import map_chunks, worker_number

needs_gpu = pytest.mark.gpu("onnxruntime")
without_gpu = pytest.mark.skipif("device.visible_gpus()", reason="this machine has a GPU")


def facewright(*arguments, **variables):
    command = [sys.executable, "-m", "facewright", *map(str, arguments)]
    environment = os.environ | {DEVICE_VARIABLE: ""} | variables
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.fixture
def machine(monkeypatch):
    """Pretend to have so many GPUs, and CUDA builds of these libraries."""

    def pretend(choice, gpus, *built):
        monkeypatch.setenv(DEVICE_VARIABLE, choice)
        monkeypatch.setattr(device, "visible_gpus", lambda: gpus)
        monkeypatch.setattr(device, "built_for_cuda", built.__contains__)

    return pretend


@pytest.fixture(scope="module")
def crops(portraits):
    return np.stack([cv2.resize(image, (112, 112)) for image in list(portraits)[:5]])


@pytest.mark.parametrize(
    "command",
    ["embed . --out OUT", "clean . --out OUT", "evaluate pairs . --out OUT", "run -C OUT"],
)
def test_a_command_that_asks_for_cuda_without_a_gpu_stops_at_once(command, tmp_path):
    words = [tmp_path / "out" if word == "OUT" else word for word in command.split()]
    result = facewright("--device", "cuda", *words, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert result.stderr.startswith("Error: The device is cuda, but no NVIDIA GPU is visible.")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_run_that_is_set_to_cuda_without_a_gpu_runs_no_stage(orl_source, tmp_path):
    workspace = tmp_path / "ws"
    assert facewright("init", workspace, "--source", orl_source).returncode == 0
    settings = ["profile=tiny", "models.pack=offline", "compute.device=cuda"]
    result = facewright("run", "-C", workspace, *settings, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    assert "Error: The device is cuda, but no NVIDIA GPU" in result.stderr
    assert not (workspace / "out" / "faces").exists()


@pytest.mark.parametrize(
    ("variable", "setting", "expected"),
    [
        ("", "cuda", "cuda"),
        ("auto", "cpu", "cpu"),
        (" CPU", "cuda", "cpu"),
        ("cuda", "cpu", "cuda"),
    ],
)
def test_the_environment_overrules_the_setting(monkeypatch, variable, setting, expected):
    monkeypatch.setenv(DEVICE_VARIABLE, variable)
    assert chosen_device(setting) == expected


def test_an_unknown_device_is_refused(machine):
    machine("gpu", 1)
    with pytest.raises(UserError, match="Use auto, cpu or cuda"):
        gpus_for("torch")


def test_auto_gives_each_library_the_gpus_that_it_can_use(machine):
    machine("auto", 2, "torch")
    assert (gpus_for("torch"), gpus_for("onnxruntime")) == (2, 0)
    machine("cpu", 2, "torch")
    assert gpus_for("torch") == 0


@pytest.mark.parametrize(("built", "fix"), [("torch", "onnxruntime-gpu"), ("onnxruntime", "torch")])
def test_cuda_with_a_cpu_build_names_the_install(machine, built, fix):
    machine("cuda", 1, built)
    with pytest.raises(UserError, match=f"pip install '?{fix}"):
        device.check_device()


@without_gpu
def test_a_torch_that_cannot_start_cuda_is_an_error_only_if_cuda_was_asked_for(machine):
    machine("auto", 1, "torch")
    assert device.torch_gpus() == 0
    with on_device("cuda"), pytest.raises(UserError, match="driver"):
        device.torch_gpus()


def test_auto_says_once_why_a_gpu_is_idle(machine, offline_pack):
    machine("auto", 1)
    device.mention_idle_gpu.cache_clear()
    with patch("logging.Logger.warning") as warning:
        load_detector(offline_pack)
    assert warning.call_count == 1


@without_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtimes_silent_move_to_the_cpu_is_an_error(machine, offline_pack, capsys):
    machine("cuda", 1, "onnxruntime")
    with pytest.raises(UserError, match="cannot use GPU 0"):
        Recogniser(offline_pack.recogniser)
    assert not capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_damaged_model_is_not_blamed_on_the_gpu(machine):
    machine("cuda", 1, "onnxruntime")
    with pytest.raises(RUNTIME_ERRORS):
        open_session(b"no model")


def test_workers_take_the_gpus_in_turn_and_never_fall_back(machine, monkeypatch):
    machine("cuda", 3, "onnxruntime")
    monkeypatch.setattr(runtime, "worker_number", iter(range(1, 5)).__next__)
    with patch.object(onnxruntime, "InferenceSession") as session:
        session.return_value.get_providers.return_value = [device.CUDA_PROVIDER]
        for _ in range(4):
            open_session(b"")
    assert [call.args[2][0][1]["device_id"] for call in session.call_args_list] == list("1201")
    assert session.call_args.kwargs == {"enable_fallback": False}


def test_sixty_four_cores_start_four_workers_for_a_gpu_numbered_in_a_row(
    machine, monkeypatch, tmp_path
):
    def meet(_):
        (tmp_path / str(worker_number())).touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 4 and time.monotonic() < deadline:
            time.sleep(0.05)
        return worker_number()

    machine("auto", 1, "onnxruntime")
    monkeypatch.setattr(parallel, "cores", lambda: 64)
    numbers = sorted(set(map_chunks(meet, range(8))))
    assert [number - numbers[0] for number in numbers] == [0, 1, 2, 3]
    assert numbers[0] > worker_number() == 0


def test_a_gpus_batches_have_one_size_and_give_each_face_its_vector(offline_pack, crops):
    expected = Recogniser(offline_pack.recogniser).embed(crops)
    with patch.multiple(embed, is_on_gpu=lambda _: True, _GPU_BATCH=3):
        recogniser = Recogniser(offline_pack.recogniser)
    with patch.object(recogniser._session, "run", wraps=recogniser._session.run) as run:
        np.testing.assert_allclose(recogniser.embed(crops), expected, atol=1e-5)
    assert [len(*call.args[1].values()) for call in run.call_args_list] == [3, 3]


def test_latency_is_measured_on_the_cpu_whatever_the_device(machine, offline_pack, crops):
    machine("cuda", 0)
    config = EvaluateConfig(latency_images=5)
    assert measure_latency(offline_pack, offline_pack.recogniser, crops, config).median_ms > 0
    assert chosen_device() == "cuda"


def test_the_cache_keeps_the_devices_results_apart(machine, offline_pack):
    on_cpu = recipe_hash(offline_pack.detector[0])
    machine("auto", 1, "onnxruntime")
    assert recipe_hash(offline_pack.detector[0]) != on_cpu


@needs_gpu
def test_a_gpu_embeds_like_the_cpu(offline_pack, crops):
    many = np.resize(crops, (70, *crops.shape[1:]))
    with on_device("cuda"):
        recogniser = Recogniser(offline_pack.recogniser)
    assert is_on_gpu(recogniser._session)
    expected = Recogniser(offline_pack.recogniser).embed(many)
    np.testing.assert_allclose(recogniser.embed(many), expected, atol=2e-5)


@needs_gpu
def test_a_gpu_finds_the_cpus_faces(offline_pack, portraits):
    with on_device("cuda"):
        detector = load_detector(offline_pack)
    for image in list(portraits)[:5]:
        expected = load_detector(offline_pack).main_face(image)
        np.testing.assert_allclose(
            detector.main_face(image).landmarks, expected.landmarks, atol=0.1
        )


@pytest.mark.gpu("onnxruntime", "torch")
def test_embed_on_gpu_workers_gives_the_cpus_vectors(orl_source, tmp_path):
    for choice in ("cpu", "cuda"):
        options = ["--models", "offline", "--out", tmp_path / choice]
        result = facewright("--device", choice, "embed", orl_source, *options)
        assert result.returncode == 0, result.stderr
    on_cpu, on_gpu = (np.load(tmp_path / name / "embeddings.npy") for name in ("cpu", "cuda"))
    assert np.vecdot(on_cpu, on_gpu).min() > 0.999
