import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

from facewright.training.export import export_onnx
from facewright.training.step import seeded


class Conditioned(nn.Module):
    def __init__(self):
        super().__init__()
        with seeded(0):
            self.layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.PReLU(4))

    def forward(self, images, identity):
        return self.layers(images) * identity[:, :, None, None]


def examples(faces):
    with seeded(faces):
        return {"images": torch.randn(faces, 3, 8, 8), "identity": torch.randn(faces, 4)}


def test_export_is_one_file_for_any_batch_size(tmp_path):
    network = Conditioned()
    export_onnx(network, examples(2), "faces", tmp_path / "model.onnx")
    assert [file.name for file in tmp_path.iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [actual] = session.run(["faces"], {name: x.numpy() for name, x in examples(5).items()})
    np.testing.assert_allclose(actual, network(**examples(5)).detach(), atol=1e-5)


def test_same_weights_give_same_bytes_with_nothing_about_the_machine(tmp_path):
    export_onnx(Conditioned(), examples(2), "faces", tmp_path / "a.onnx")
    export_onnx(Conditioned(), examples(3), "faces", tmp_path / "other" / "b.onnx")
    content = (tmp_path / "a.onnx").read_bytes()
    assert content == (tmp_path / "other" / "b.onnx").read_bytes()
    assert b".py" not in content
    assert tmp_path.name.encode() not in content
    assert not any(
        n.doc_string or n.metadata_props for n in onnx.load_from_string(content).graph.node
    )


def test_a_network_that_the_file_does_not_reproduce_is_not_written(tmp_path):
    class Untraceable(nn.Module):
        def forward(self, images):
            return images * (1 if torch.compiler.is_exporting() else 2)

    with pytest.raises(RuntimeError, match="ONNX differs from torch"):
        export_onnx(Untraceable(), {"images": torch.ones(2, 3)}, "out", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
