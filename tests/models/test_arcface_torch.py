import importlib.util
import os
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from facewright.errors import UserError
from facewright.models.arcface_torch import load_arcface_torch
from facewright.models.embed import Recogniser
from facewright.models.networks.iresnet import iresnet
from facewright.models.packs import find_pack

FACES = torch.rand(2, 3, 112, 112, generator=torch.Generator().manual_seed(0)) * 2 - 1
NETWORKS = {
    "iresnet": ("iresnet", lambda m: m.IResNet(m.IBasicBlock, [1, 2, 3, 1], num_features=64)),
    "mbf": ("mobilefacenet", lambda m: m.get_mbf(False, 512)),
    "mbf_large": ("mobilefacenet", lambda m: m.get_mbf_large(False, 128, (2, 1, 2, 1))),
    "vit": (
        "vit",
        lambda m: m.VisionTransformer(112, 9, num_classes=48, embed_dim=64, depth=3, num_heads=8),
    ),
}


@pytest.fixture
def their_network(request, monkeypatch):
    """A network of arcface_torch itself, in which no two tensors are alike."""
    if not (root := os.environ.get("FACEWRIGHT_TEST_ARCFACE_TORCH")):
        pytest.skip("FACEWRIGHT_TEST_ARCFACE_TORCH does not name a checkout of arcface_torch")
    # Its ViT takes three small helpers from timm, which needs torchvision.
    timm = types.SimpleNamespace(
        DropPath=nn.Identity, to_2tuple=lambda x: (x, x), trunc_normal_=nn.init.trunc_normal_
    )
    monkeypatch.setitem(sys.modules, "timm.models.layers", timm)
    name, build = NETWORKS[request.param]
    spec = importlib.util.spec_from_file_location(name, Path(root, "backbones", f"{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    network = build(module)
    with torch.no_grad():
        for tensor in network.parameters():
            tensor += 0.05 * torch.randn_like(tensor)
        for layer in network.modules():
            layer.momentum = 1.0
        network(torch.cat([FACES, FACES.flip(2)]))
    return network.eval()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("their_network", NETWORKS, indirect=True)
def test_weights_give_the_embeddings_of_arcface_torchs_own_network(their_network, tmp_path):
    torch.save(their_network.state_dict(), tmp_path / "model.pt")
    with torch.no_grad():
        actual, expected = load_arcface_torch(tmp_path / "model.pt")(FACES), their_network(FACES)
    assert (actual - expected).abs().max() < 1e-3 * expected.abs().max()


@pytest.fixture(scope="module")
def small():
    """An IResNet, and its weights under enough of arcface_torch's names to be recognised."""
    torch.manual_seed(0)
    network = iresnet((1, 1, 1, 1), 8).eval()
    weights = {}
    for name, value in network.state_dict().items():
        place, _, rest = name.partition(".")
        if 3 <= int(place) <= 6:
            name = f"layer{int(place) - 2}.0.{rest.replace('branch.1.', 'conv1.')}"
        weights[name] = value
    return network, weights


def test_a_per_gpu_checkpoint_is_a_pack(small, own_cache, tmp_path):
    network, weights = small
    saved = {
        "epoch": 3,
        "state_dict_backbone": weights,
        "state_dict_softmax_fc": {"weight": torch.ones(5, 8)},
    }
    torch.save(saved, tmp_path / "checkpoint_gpu_1.pt")
    pack = find_pack(str(tmp_path / "checkpoint_gpu_1.pt"))
    expected = network(FACES).detach().numpy()
    actual = Recogniser(pack.recogniser).run(FACES.numpy())
    np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_old_format_half_precision_and_wrapped_names_are_read(small, tmp_path):
    network, weights = small
    wrapped = {f"module._orig_mod.{name}": value.half() for name, value in weights.items()}
    torch.save(wrapped, tmp_path / "model.pth", _use_new_zipfile_serialization=False)
    actual = load_arcface_torch(tmp_path / "model.pth")(FACES)
    assert torch.cosine_similarity(actual, network(FACES)).min() > 0.9999


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: nn.Linear(2, 2), "more than tensors"),
        (lambda _: torch.ones(3), "no backbone"),
        (lambda _: {}, "not those of a known backbone"),
        (lambda _: {"weight": torch.ones(5, 8)}, "not those of a known backbone"),
        (lambda weights: dict(list(weights.items())[1:]), "tensors, where its kind has"),
        (lambda weights: dict(sorted(weights.items())), "does not fit"),
        (lambda weights: weights | {"2.weight": torch.full([64], torch.nan)}, "not finite"),
    ],
)
def test_other_contents_are_refused_with_the_cause(small, own_cache, tmp_path, change, cause):
    torch.save(change(small[1]), tmp_path / "model.pt")
    with pytest.raises(UserError, match=f"model.pt: .*{cause}"):
        find_pack(str(tmp_path / "model.pt"))


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("length", [2, 40, 300, 5000, -100])
def test_a_file_cut_short_is_refused(own_cache, tmp_path, zipped, length):
    file = tmp_path / "model.pt"
    torch.save({"weight": torch.ones(2000)}, file, _use_new_zipfile_serialization=zipped)
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(UserError, match="cut short"):
        find_pack(str(file))
