import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

from facewright.deid.iirc.congealing import congeal, pose_terms, regress
from facewright.deid.iirc.pose import read_pose
from facewright.deid.iirc.sketches import bare_faces
from facewright.deid.iirc.warps import invert, mirrored, pull
from facewright.training.batches import to_images
from facewright.training.step import seeded


def turning(amounts):
    """Flows that shift the middle of a face sideways by these many pixels."""
    line = (torch.arange(28.0) - 13.5) / 8
    bulge = torch.exp(-(line**2) - (line[:, None] - 0.5) ** 2 / 2)
    return amounts[:, None, None, None] * torch.stack([bulge, 0 * bulge])


def test_an_inverted_flow_leads_back():
    flows = turning(torch.tensor([-12.0, 5.0]))
    back = invert(flows)
    assert (back + pull(flows, back)).abs().max() < 0.1


def test_a_mirrored_flow_warps_the_mirrored_photo(few):
    images, flows = to_images(few[0].crops(np.arange(2))), turning(torch.tensor([-6.0, 9.0]))
    expected = pull(images, flows).flip(3)
    torch.testing.assert_close(pull(mirrored(images), mirrored(flows)), expected, atol=1e-4, rtol=0)


def test_regression_matches_scikit_learn_on_faces_and_their_mirror_images():
    with seeded(0):
        poses, vectors = torch.randn(20_000, 4), torch.randn(20_000, 3)
        fields = (poses[:, :3] + vectors.roll(1, 1))[..., None, None] * torch.randn(3, 2, 2)
    both = torch.cat([poses, poses * torch.tensor([-1, 1, 1, 1])])
    design = torch.cat([pose_terms(both), vectors.repeat(2, 1)], dim=1)
    wanted = torch.cat([fields, fields.flip(3)]).flatten(1)
    expected = LinearRegression(fit_intercept=False).fit(design, wanted).coef_.T
    np.testing.assert_allclose(
        torch.cat(regress(fields, poses, vectors)).flatten(1), expected, atol=0.02
    )


def test_a_planted_turn_is_found_and_read_from_other_faces(orl_faces):
    with seeded(0):
        turns = 6 * torch.randn(130)
        images = to_images(orl_faces.crops(np.arange(0, 390, 3)))
        turned = pull(images, invert(turning(turns)))
        crops = (127.5 * (turned + 1)).byte().permute(0, 2, 3, 1).numpy()
        aligned = congeal(crops[:100], torch.zeros(100, 1))
    read = read_pose(crops, aligned.reader.numpy())
    assert read[:100] == pytest.approx(aligned.poses.numpy(), abs=1e-3)
    assert abs(np.corrcoef(read[100:, 0], turns[100:])[0, 1]) > 0.7


def test_drawn_glasses_are_left_out(few):
    textures = to_images(few[0].crops(np.arange(48))).contiguous()
    wearers = torch.arange(48) % 8 == 0
    textures[wearers, :, 49:51, 50:62] = textures[wearers, :, 63:65, 26:86] = -1
    assert not bare_faces(textures)[wearers].any()
