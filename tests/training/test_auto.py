import pytest

from facewright.cluster.config import ComputeConfig
from facewright.errors import UserError
from facewright.workspace import auto

RESOLVED = {"train.steps": 500, "train.device": "cpu"}


def settings(asked="auto", **train):
    return {"train": {"steps": "auto", "device": "auto"} | train, "compute": {"device": asked}}


@pytest.mark.parametrize("change", [{"backbone": "micro"}, {"batch_size": 512}, {"device": "cuda"}])
def test_steps_are_chosen_again_once_when_what_they_follow_changes(change):
    assert auto.without_stale(settings(backbone="teacher"), RESOLVED) == RESOLVED
    assert auto.without_stale(settings(steps=2, **change), RESOLVED) == RESOLVED
    kept = auto.without_stale(settings(**change), RESOLVED)
    assert "train.steps" not in kept
    chosen = kept | {"train.steps": 7}
    assert auto.without_stale(settings(**change), chosen) == chosen
    assert "train.steps" not in auto.without_stale(settings(), chosen)


def test_asking_for_cuda_never_trains_on_the_cpu_unasked(monkeypatch):
    monkeypatch.delenv("FACEWRIGHT_DEVICE", raising=False)
    monkeypatch.setattr("facewright.device.visible_gpus", lambda: 0)
    with pytest.raises(UserError, match="is cpu, but cuda is asked for"):
        auto.without_stale(settings("cuda"), RESOLVED)
    assert auto.without_stale(settings("cuda", device="cpu"), RESOLVED)
    with pytest.raises(UserError, match="no NVIDIA GPU"):
        auto.choose_training("train", {}, 100, ComputeConfig(device="cuda"))
