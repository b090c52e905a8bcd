import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from facewright.training.config import TrainConfig
from facewright.training.ranks import Ranks
from facewright.training.recogniser import train_recogniser
from facewright.training.validation import true_accept_rates, validate


@given(st.integers(0, 1000), st.integers(8, 30))
def test_rates_match_scikit_learn_also_with_tied_scores(seed, faces):
    units = np.random.default_rng(seed).integers(-2, 3, (faces, 3)).astype(np.float32)
    identities, pairs = np.arange(faces) % 4, np.triu_indices(faces, 1)
    same = (identities[:, None] == identities)[pairs]
    far, tar, _ = roc_curve(same, (units @ units.T)[pairs], drop_intermediate=False)
    rates = true_accept_rates(units, identities)
    assert len(rates) == int(np.log10((~same).sum()))
    for name, rate in rates.items():
        assert rate == pytest.approx(tar[far <= float(name.split("/")[-1])].max())


@pytest.mark.parametrize(("held_out", "scored"), [(11, [2, 4]), (4, []), (0, [])])
def test_validation_is_logged_where_pairs_suffice_and_changes_nothing(
    noise_faces, offline_pack, tmp_path, held_out, scored
):
    config, logged = TrainConfig(steps=4, batch_size=2, validations=2), {}
    held = noise_faces.select(np.arange(held_out))
    watched, plain = tmp_path / "watched.onnx", tmp_path / "plain.onnx"
    teacher = offline_pack.recogniser
    train_recogniser(noise_faces, teacher, watched, config, None, logged.__setitem__, held)
    assert [step for step in range(1, 5) if "validation/tar_at_far/1e-1" in logged[step]] == scored
    if scored:
        train_recogniser(noise_faces, teacher, plain, config)
        assert watched.read_bytes() == plain.read_bytes()


def test_embedding_held_out_faces_leaves_batch_norm_alone(toy, noise_faces):
    model = toy(TrainConfig(), Ranks(), batch_norm=True)
    assert validate(model.backbone, noise_faces, TrainConfig())
    assert model.backbone[-1].training
    assert model.backbone[-1].num_batches_tracked == 0
