"""A checkpoint's contents, and making one layer of several. None of it needs a GPU."""

import re
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from warploom.torch import Checkpoint, Linear, Weights

LIBRARIES = Path(__file__).parents[2] / "kernels/tests/weights/fixtures/libraries.safetensors"


def test_each_listed_layer_has_the_values_that_its_library_gives():
    checkpoint = Checkpoint(LIBRARIES)
    assert checkpoint.other_tensors() == [f"expected.{layer}" for layer in checkpoint.layers()] != []
    for layer in checkpoint.layers():
        wanted = checkpoint.tensor(f"expected.{layer}")
        # Only a configuration could tell the two versions of GPTQ apart.
        weights = checkpoint.load(layer, format="gptq-v2" if layer == "gptq_v2" else None)
        torch.testing.assert_close(weights.dequantize().to(wanted.dtype), wanted)
    assert torch.equal(checkpoint.load("mxfp4", expert=1).dequantize(), checkpoint.tensor("expected.mxfp4")[1])
    with pytest.raises(ValueError, match=f"{re.escape(str(LIBRARIES))}.*norm.*missing"):
        checkpoint.tensor("norm")


def test_tensors_keep_their_types_and_shapes(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    dtypes = torch.bool, torch.uint8, torch.int16, torch.int64, torch.bfloat16, torch.half, torch.double
    tensors = {str(dtype): torch.arange(6).view(2, 3).to(dtype) for dtype in dtypes}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.ones(0, 4)}
    safetensors.save_file(tensors, tmp_path / "model.safetensors")
    checkpoint = Checkpoint(tmp_path)
    torch.testing.assert_close({name: checkpoint.tensor(name) for name in checkpoint.other_tensors()}, tensors)


def test_layers_are_joined_and_stacked():
    torch.manual_seed(0)
    floats, bias = torch.randn(3, 2, 40, 64), torch.randn(40)
    experts = [[Weights.quantize(gate, "nf4", bias=bias), Weights.quantize(up, "nf4")] for gate, up in floats]
    stack = Weights.stack(Weights.join(pair) for pair in experts)
    assert stack.shape == (3, 80, 64)
    assert torch.equal(stack.dequantize(), Weights.quantize(floats.flatten(1, 2), "nf4").dequantize())
    assert torch.equal(stack.bias, torch.cat([bias, torch.zeros(40)]).expand(3, 80)) and experts[0][1].bias is None
    assert torch.equal(stack.select_matrices(2, 3).select_rows(40, 80).dequantize(), experts[2][1].dequantize())
    with pytest.raises(ValueError, match="need one format"):
        Weights.join([experts[0][0], Weights.quantize(floats[0, 0], "int4")])


def test_a_layer_gives_its_weights_back():
    weights = Weights.load(LIBRARIES, "gptq_act_order")
    assert torch.equal(Weights.from_layer(Linear(weights)).dequantize(), weights.dequantize())
    with pytest.raises(TypeError, match="not a quantized layer"):
        Weights.from_layer(torch.nn.Linear(2, 2))
    with pytest.raises(ValueError, match="meta device"):
        Weights.from_layer(Linear(weights, device="meta"))
