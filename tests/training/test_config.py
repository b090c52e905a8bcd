from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.training.backbones import BACKBONES
from facewright.training.config import Backbone, TrainConfig, suggest_steps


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


def test_every_backbone_in_the_settings_can_be_built():
    assert set(get_args(Backbone)) == {"teacher", *BACKBONES}
