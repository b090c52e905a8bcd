import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.training.config import TrainConfig, suggest_steps
from facewright.training.presets import PRESETS


@given(st.integers(0, 10**8), st.integers(1, 256))
def test_less_data_or_weaker_hardware_never_gets_more_steps(faces, cores):
    steps = suggest_steps(faces, "cpu", "bf16", cores + 1)
    for lesser in (
        suggest_steps(faces // 2, "cpu", "bf16", cores + 1),
        suggest_steps(faces, "cpu", "fp32", cores + 1),
        suggest_steps(faces, "cpu", "bf16", cores),
    ):
        assert 1 <= lesser["student"] <= lesser["train"] <= steps["train"]


@pytest.mark.parametrize(("precision", "cores"), [("fp32", 2), ("bf16", 1)])
def test_slow_machines_get_fewer_steps(precision, cores):
    usual = suggest_steps(4000, "cpu", "bf16", 2)["train"]
    assert suggest_steps(4000, "cpu", precision, cores)["train"] < usual


def test_a_gpu_gets_twenty_epochs():
    steps = suggest_steps(4_000_000, "cuda", "bf16", 2)["train"]
    assert steps * TrainConfig().batch_size == 20 * 4_000_000


def test_a_backbone_from_scratch_gets_its_own_epochs_as_far_as_the_hardware_allows():
    def epochs(backbone, device):
        config = TrainConfig(backbone=backbone)
        return suggest_steps(6400, device, "bf16", 2, config)["train"] * config.batch_size / 6400

    assert epochs("micro", "cpu") == PRESETS["micro"].epochs
    assert epochs("iresnet100", "cuda") == 20
    assert epochs("iresnet100", "cpu") < epochs("iresnet18", "cpu") < 20


def test_naming_a_backbone_brings_its_defaults_and_the_users_values_win():
    assert TrainConfig(backbone="micro").cosine_margin > 0
    config = TrainConfig(backbone="micro", arc_margin=0.2, batch_size=16)
    assert (config.arc_margin, config.cosine_margin, config.batch_size) == (0.2, 0, 16)
    assert config.jitter == 1
    assert TrainConfig.model_validate(config.model_dump()) == config
