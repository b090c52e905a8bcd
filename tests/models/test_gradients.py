import numpy as np
import onnx
import pytest
import torch
from torch import nn

from facewright.errors import UserError
from facewright.models import gradients
from facewright.models.embed import Recogniser
from facewright.models.gradients import to_torch
from facewright.models.graph import Graph
from facewright.models.operators import OPERATORS
from facewright.models.packs import find_pack


@pytest.fixture(scope="module")
def faces(orl_faces):
    return (
        torch.from_numpy(orl_faces.crops(np.array([0, 100, 200]))).permute(0, 3, 1, 2) / 127.5 - 1
    )


def count(tensors):
    return sum(tensor.numel() for tensor in tensors)


def test_fine_tuning_changes_the_weights_and_not_the_warp(offline_pack, faces, tmp_path):
    module = to_torch(offline_pack.recogniser)
    assert {parameter.shape[-1] for parameter in module.parameters()}.isdisjoint({1, 112, 150})
    before = module(faces)
    before.square().sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters())
    torch.optim.SGD(module.parameters(), 1e-4).step()
    module.to(memory_format=torch.channels_last).save_onnx(tmp_path / "tuned.onnx")

    after = Recogniser(tmp_path / "tuned.onnx").run(faces.numpy())
    assert np.abs(after - module(faces).detach().numpy()).max() < 1e-5
    assert np.abs(after - before.detach().numpy()).max() > 1e-3
    again = to_torch(tmp_path / "tuned.onnx")
    assert count(again.parameters()) == count(module.parameters())
    assert all(map(torch.equal, again.buffers(), to_torch(offline_pack.recogniser).buffers()))


@pytest.mark.parametrize("model", ["offline", "sface"])
def test_bf16_and_channels_last_keep_vectors_and_gradients(
    model, offline_pack, opencv_models, own_cache, faces
):
    pack = offline_pack if model == "offline" else find_pack(str(opencv_models[1]))
    module = to_torch(pack.recogniser).to(memory_format=torch.channels_last)
    results = []
    for half in (False, True):
        inputs = faces.clone(memory_format=torch.channels_last).requires_grad_()
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            vectors = module(inputs)
        assert (vectors.dtype, vectors.shape) == (torch.float32, (3, module.dim))
        results.append((vectors, torch.autograd.grad(vectors[:, 0].sum(), inputs)[0].flatten(1)))
    assert torch.cosine_similarity(results[0][0], results[1][0]).min() > 0.999
    assert torch.cosine_similarity(results[0][1], results[1][1]).min() > 0.8


def test_stored_normalisation_and_statistics_are_not_trainable(opencv_models, own_cache):
    module = to_torch(find_pack(str(opencv_models[1])).recogniser)
    convolution, batch_norm, prelu, dense = 8 * 27, 2 * 8, 8, 16 * 392 + 16
    assert count(module.parameters()) == convolution + batch_norm + prelu + dense


def test_a_batch_too_large_to_keep_gives_the_same_gradients(
    opencv_models, own_cache, faces, monkeypatch
):
    module = to_torch(find_pack(str(opencv_models[1])).recogniser)

    def kept_and_slopes():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            loss = module(faces).square().sum()
        slopes = torch.autograd.grad(loss, list(module.parameters()))
        return count(kept), torch.cat([slope.flatten() for slope in slopes])

    whole, expected = kept_and_slopes()
    monkeypatch.setattr(gradients, "_MOST_ACTIVATIONS", whole // 2)
    in_parts, actual = kept_and_slopes()
    assert in_parts < whole / 5
    assert (actual - expected).norm() < 1e-4 * expected.norm()


class Zoo(nn.Module):
    """The layers of IResNet, MobileFaceNet and their kin."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, 2, 1), nn.PReLU(8), nn.MaxPool2d(3, 2, ceil_mode=True)),
            *(nn.BatchNorm2d(8), nn.Conv2d(8, 8, 3, 1, 2, dilation=2, groups=8), nn.ReLU6()),
            *(nn.ZeroPad2d((0, 1, 2, 0)), nn.AvgPool2d(3, 2, 1), nn.Hardswish()),
            *(nn.Conv2d(8, 8, 1), nn.GELU(), nn.SiLU(), nn.LeakyReLU(0.1), nn.Tanh()),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(16, 12, bias=False), nn.BatchNorm1d(12))

    def forward(self, x):
        x = self.stem(x)
        x = torch.cat([x, x * self.gate(x)], 1).mean((2, 3), keepdim=True)
        return nn.functional.normalize(self.head(x.view(x.size(0), -1)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [11, 18])
def test_a_torch_export_keeps_its_outputs_and_gradients(opset, faces, tmp_path):
    torch.manual_seed(0)
    original, inputs = Zoo().eval(), faces.clone().requires_grad_()
    torch.onnx.export(
        original,
        (faces,),
        tmp_path / "zoo.onnx",
        input_names=["x"],
        dynamic_axes={"x": {0: "n"}},
        opset_version=opset,
        dynamo=False,
    )
    actual, expected = to_torch(tmp_path / "zoo.onnx")(inputs), original(inputs)
    assert torch.allclose(actual, expected, atol=1e-5)
    slopes = [torch.autograd.grad(y[:, 0].sum(), inputs)[0] for y in (actual, expected)]
    assert torch.allclose(*slopes, atol=1e-3 * float(slopes[1].abs().max()))


def pooled(path, kind, **attributes):
    graph = Graph()
    x = graph.op("GlobalAveragePool", graph.op(kind, "x", **attributes))
    graph.op("Flatten", x, output="y")
    onnx.save(graph.model({"x": ["n", 3, 112, 112]}, {"y": ["n", 3]}), path)
    return path


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding_matches_onnx_runtime(padding, faces, tmp_path):
    path = pooled(
        tmp_path / "m.onnx", "MaxPool", kernel_shape=[3, 6], strides=[2, 2], auto_pad=padding
    )
    assert np.allclose(to_torch(path)(faces), Recogniser(path).run(faces.numpy()), atol=1e-5)


def test_an_unsupported_operator_is_named(tmp_path):
    with pytest.raises(UserError, match="not supported: Softsign"):
        to_torch(pooled(tmp_path / "model.onnx", "Softsign"))


def test_a_wrong_translation_is_caught_on_load(tmp_path, monkeypatch):
    monkeypatch.setitem(OPERATORS, "Relu", torch.abs)
    with pytest.raises(UserError, match="differs from ONNX Runtime"):
        to_torch(pooled(tmp_path / "model.onnx", "Relu"))
