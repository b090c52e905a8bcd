import numpy as np
import pytest
import torch

from facewright.training.augment import augment
from facewright.training.batches import to_images
from facewright.training.config import TrainConfig
from facewright.training.step import seeded


@pytest.fixture(scope="module")
def images(orl_faces):
    return to_images(orl_faces.crops(np.arange(32) * 12))


def varied(images, seed=0, **settings):
    with seeded(seed), torch.autocast("cpu", torch.bfloat16):
        return augment(images, TrainConfig(**settings))


def distance_but_for_mirroring(first, second):
    gaps = [(first - other).abs().mean((1, 2, 3)) for other in (second, second.flip(3))]
    return torch.minimum(*gaps)


def test_by_default_faces_are_only_mirrored(images):
    assert not distance_but_for_mirroring(varied(images), images).any()
    assert not torch.equal(varied(images), images)


def test_jitter_grows_from_nothing_with_its_strength_and_stays_in_range(images):
    results = [varied(images, jitter=strength) for strength in (1e-4, 0.5, 2)]
    least, some, most = (distance_but_for_mirroring(result, images).mean() for result in results)
    assert least < 1e-3 < 0.03 < some < most
    assert results[-1].abs().max() <= 1


@pytest.mark.parametrize(("share", "least", "most"), [(1e-9, 0, 0), (0.5, 8, 24), (1, 32, 32)])
def test_the_given_share_of_faces_is_masked_below_the_eyes(images, share, least, most):
    masked = varied(images, mask_share=share)
    assert least <= distance_but_for_mirroring(masked, images).count_nonzero() <= most
    assert not distance_but_for_mirroring(masked[:, :, :45], images[:, :, :45]).any()


def test_the_seed_decides_everything_and_the_input_is_left_alone(images):
    original, settings = images.clone(), {"backbone": "micro", "mask_share": 0.3}
    assert torch.equal(varied(images, **settings), varied(images, **settings))
    assert not torch.equal(varied(images, **settings), varied(images, 1, **settings))
    assert torch.equal(images, original)
