import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from facewright.errors import UserError
from facewright.training.batches import batch_positions, count_passes, load_batches
from facewright.training.config import RunConfig
from facewright.training.ranks import Ranks


@given(st.integers(1, 30), st.integers(2, 40), st.integers(0, 12))
def test_every_epoch_holds_every_face_once_wherever_the_run_starts(faces, batch_size, first_step):
    config = RunConfig(steps=12, batch_size=batch_size)
    whole = np.array(list(batch_positions(faces, config, 0)))
    assert whole.shape == (12, batch_size)
    for epoch in whole.ravel()[: whole.size // faces * faces].reshape(-1, faces):
        assert sorted(epoch) == list(range(faces))
    resumed = [batch.tolist() for batch in batch_positions(faces, config, first_step)]
    assert resumed == whole[first_step:].tolist()


def test_epochs_and_seeds_differ_in_order():
    orders = {
        tuple(epoch)
        for seed in (0, 1)
        for epoch in batch_positions(20, RunConfig(steps=2, batch_size=20, seed=seed), 0)
    }
    assert len(orders) == 4


def test_images_are_the_crops_at_their_positions_in_insightface_convention(noise_faces):
    faces = noise_faces.select(np.array([9, 2, 5, 4, 0]))
    batches = list(load_batches(faces, RunConfig(steps=14, batch_size=3), Ranks(), 2))
    assert len(batches) == 12
    for [(positions, images, _)] in batches:
        expected = faces.crops(positions).transpose(0, 3, 1, 2) / 127.5 - 1
        np.testing.assert_allclose(images, expected, atol=1e-6)
        assert images.is_contiguous(memory_format=torch.channels_last)


@given(st.integers(1, 5), st.integers(10, 30), st.none() | st.integers(4, 9))
def test_ranks_and_passes_share_out_the_same_batch(noise_faces, size, batch_size, most):
    config = RunConfig(steps=2, batch_size=batch_size, faces_per_pass=most)
    loaded = [next(load_batches(noise_faces, config, Ranks(r, size), 1)) for r in range(size)]
    batches = [batch for one_pass in zip(*loaded, strict=True) for batch in one_pass]
    [expected] = batch_positions(11, config, 1)
    assert np.concatenate([batch.positions for batch in batches]).tolist() == expected.tolist()
    assert all(2 <= len(batch.images) <= (most or batch_size) for batch in batches)


def test_batch_too_small_for_the_ranks_is_a_clear_error():
    with pytest.raises(UserError, match="32 over all 17 ranks"):
        count_passes(RunConfig(batch_size=32), 17)


def test_epochs_set_the_steps_from_the_data():
    assert len(list(batch_positions(100, RunConfig(epochs=2.5, batch_size=20), 0))) == 13
