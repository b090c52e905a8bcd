import numpy as np
import pytest

from facewright.deid.generator import Generator
from facewright.device import on_device


@pytest.mark.gpu("onnxruntime")
def test_a_gpu_paints_the_cpus_faces(generator, orl_faces):
    on_cpu, crops = Generator(generator), orl_faces.store.crops(orl_faces.rows[:130])
    with on_device("cuda"):
        on_gpu = Generator(generator)
    targets = np.random.default_rng(0).standard_normal((130, on_cpu.card.target_dims), np.float32)
    expected, actual = (each.replace(crops, targets).crops for each in (on_cpu, on_gpu))
    assert np.abs(actual.astype(int) - expected).max() <= 1
