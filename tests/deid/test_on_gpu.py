import numpy as np
import pytest

from facewright.deid.generator import Generator
from facewright.deid.targets import fresh_secrets
from facewright.deid.trainers import training_work
from facewright.device import on_device
from facewright.jobs.train_config import deid_settings


@pytest.mark.gpu("onnxruntime")
def test_a_gpu_paints_the_cpus_faces(generator, orl_faces):
    on_cpu, crops = Generator(generator), orl_faces.store.crops(orl_faces.rows[:130])
    with on_device("cuda"):
        on_gpu = Generator(generator)
    targets = np.random.default_rng(0).standard_normal((130, on_cpu.card.target_dims), np.float32)
    expected, actual = (each.replace(crops, targets).crops for each in (on_cpu, on_gpu))
    assert np.abs(actual.astype(int) - expected).max() <= 1


@pytest.mark.gpu
@pytest.mark.parametrize("preset", ["iirc_small", "iirc_paper", "ciagan_small", "ciagan_paper"])
def test_each_preset_trains_on_a_gpu_and_draws_on_the_cpu(few, offline_pack, tmp_path, preset):
    faces, embeddings = few
    given = deid_settings(f"deid={preset}", "deid.steps=5").deid
    config = given.model_copy(update={"device": "cuda", "precision": "bf16"})
    metrics = training_work(faces, embeddings, offline_pack.recogniser, config)(out=tmp_path / "G")
    assert (metrics["steps"], metrics["skipped_steps"]) == (5, 0)
    trained, crops = Generator(tmp_path / "G"), faces.crops(np.arange(4))
    new = trained.replace(crops, trained.targets(fresh_secrets(4)))
    assert not new.declined.all()
    assert (new.crops != crops).any(axis=(1, 2, 3))[~new.declined].all()
