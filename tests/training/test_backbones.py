from typing import get_args

import numpy as np
import onnx
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from facewright.models.embed import Recogniser
from facewright.models.gradients import to_torch
from facewright.models.networks.prelu import PReLU
from facewright.models.packs import find_pack
from facewright.training.backbones import build_backbone
from facewright.training.batches import to_images
from facewright.training.config import TrainConfig
from facewright.training.export import export_recogniser
from facewright.training.muon import Muon, orthogonalise
from facewright.training.presets import PRESETS, Backbone
from facewright.training.recipes import from_scratch
from facewright.training.step import seeded


@pytest.mark.parametrize("name", get_args(Backbone)[1:])
def test_a_preset_states_its_networks_cost_and_size(name):
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        embeddings = build_backbone(name).eval()(torch.empty(1, 3, 112, 112))
    assert embeddings.shape == (1, PRESETS[name].dim)
    assert counter.get_total_flops() / 1e9 == pytest.approx(PRESETS[name].gflops, rel=0.02)


@pytest.mark.parametrize(
    ("name", "millions"),
    [("iresnet18", 24.0), ("iresnet50", 43.6), ("iresnet100", 65.2), ("vit_t", 19.1)],
)
def test_networks_have_as_many_weights_as_insightface_ones(name, millions):
    with torch.device("meta"):
        network = build_backbone(name)
    assert round(sum(p.numel() for p in network.parameters()) / 1e6, 1) == millions


@pytest.mark.slow
@pytest.mark.parametrize("name", ["micro", "mobilefacenet", "regnet800mf", "iresnet14", "vit_t"])
def test_every_family_trains_and_gives_the_same_embeddings_everywhere(
    name, orl_faces, tmp_path, monkeypatch
):
    insightface = pytest.importorskip("insightface.model_zoo")
    monkeypatch.setenv("FACEWRIGHT_CACHE", str(tmp_path / "cache"))
    crops, file = orl_faces.crops(np.array([0, 100, 200, 300])), tmp_path / "model.onnx"
    images, recipe = to_images(crops), from_scratch(TrainConfig(backbone=name))
    weights = [tensor for tensor in recipe.backbone.parameters() if tensor.requires_grad]
    before = [tensor.clone() for tensor in weights]
    with seeded(0):
        (recipe.backbone(images) * torch.randn(4, recipe.dim)).mean().backward()
    for optimiser in recipe.optimisers:
        optimiser.step()
    moved = [not torch.equal(*pair) for pair in zip(weights, before, strict=True)]
    assert np.mean(moved) > 0.9

    export_recogniser(recipe.backbone, images[:2], file)
    expected = recipe.backbone(images).detach().numpy()
    teacher = to_torch(file)
    assert find_pack(str(file)).recogniser == file
    assert {e.key: e.value for e in onnx.load(file).metadata_props}["input_mean"] == "127.5"
    for actual in (
        Recogniser(file).run(images.contiguous().numpy()),
        teacher(images).detach().numpy(),
        insightface.get_model(str(file)).get_feat([crop[..., ::-1].copy() for crop in crops]),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())

    with torch.autocast("cpu", torch.bfloat16):
        teacher(images[:2]).square().sum().backward()
    tunable = sum(tensor.numel() for tensor in teacher.parameters() if tensor.grad.any())
    assert tunable > 0.97 * sum(tensor.numel() for tensor in weights)


@pytest.mark.parametrize("half", [False, True])
def test_prelu_has_the_gradients_of_torchs(half):
    with seeded(0):
        slopes, (start, pull) = torch.randn(5), torch.randn(2, 3, 5, 4, 4)
    start[0, :, 0] = 0
    found = []
    for layer in (PReLU(5), torch.nn.PReLU(5)):
        layer.weight.data.copy_(slopes)
        features = start.to(torch.bfloat16 if half else torch.float, copy=True).requires_grad_()
        with torch.autocast("cpu", enabled=half):
            result = layer(features)
        (result * pull).sum().backward()
        found.append((result, features.grad, layer.weight.grad))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8), (1, 5)])
def test_orthogonalising_keeps_singular_vectors_and_evens_their_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(matrix) @ right.T
    assert torch.allclose(values, values.diag().diag(), atol=1e-4)
    assert 0.65 < values.diag().min() <= values.diag().max() < 1.25


def test_muon_follows_torchs_on_a_matrix():
    with seeded(0):
        start, gradients = torch.randn(8, 24), torch.randn(5, 8, 24)
    ours, theirs = start.view(8, 6, 2, 2).clone(), start.clone()
    optimisers = [
        Muon([ours], 0.1, 0.2, torch.bfloat16),
        torch.optim.Muon([theirs], 0.1, weight_decay=0.2, momentum=0.9, ns_steps=4),
    ]
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.view_as(ours).clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours.flatten(1) - theirs).norm() < 0.02 * (theirs - start).norm()
