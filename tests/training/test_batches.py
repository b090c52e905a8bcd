import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from facewright.training.batches import batch_positions, load_batches
from facewright.training.config import RunConfig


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
    batches = list(load_batches(faces, RunConfig(steps=14, batch_size=3), 2))
    assert len(batches) == 12
    for positions, images in batches:
        expected = faces.crops(positions.numpy()).transpose(0, 3, 1, 2) / 127.5 - 1
        np.testing.assert_allclose(images, expected, atol=1e-6)
        assert images.is_contiguous(memory_format=torch.channels_last)
