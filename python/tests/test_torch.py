"""What the operators do without a GPU: shapes, types, errors, and how they describe tensors to the library."""

import copy
import io

import pytest

torch = pytest.importorskip("torch")

from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

import grouped_cases
import warploom.torch
from warploom.torch import Linear, Weights
from warploom.torch._operands import buffer_of, describable, layout_of

VIEWS = {
    "plain": lambda x: x[0],
    "transposed": lambda x: x[0].T,
    "offset": lambda x: x[1, 1:, 3:],
    "stepped": lambda x: x[0, ::2, ::3],
    "batch": lambda x: x,
    "batch of transposes": lambda x: x.mT[::2],
    "batch inside": lambda x: x.transpose(0, 1),
    "batch innermost": lambda x: x.permute(2, 0, 1),
    "repeated": lambda x: x[:1, :1].expand(3, 5, 8),
    "column": lambda x: x[0, :, 2:3],
    "stepped row": lambda x: x[0, :1, ::2],
    "vector": lambda x: x[0, :, 1],
    "scalar": lambda x: x[1, 2, 3],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_layout_finds_each_element(view):
    original = view(torch.arange(4 * 6 * 8, dtype=torch.float32).view(4, 6, 8))
    tensor = describable(original)
    layout, (address, size) = layout_of(tensor), buffer_of(tensor)
    inner = (1, layout.leading) if layout.column_major else (layout.leading, 1)
    described = tensor.as_strided((layout.batches, layout.rows, layout.columns), (layout.batch_stride, *inner))
    assert torch.equal(described.flatten(), original.flatten())
    assert address % layout.alignment == 0 and (layout.alignment == 16 or address % (2 * layout.alignment))
    assert address + size == tensor.untyped_storage().data_ptr() + tensor.untyped_storage().nbytes()


def test_only_a_view_with_no_dense_side_is_copied():
    x = torch.zeros(4, 6, 8)
    copied = [name for name, view in VIEWS.items() if describable(view(x)).data_ptr() != view(x).data_ptr()]
    assert copied == ["stepped", "batch innermost"]


@pytest.mark.parametrize("a, b", [((5, 8), (8, 3)), ((2, 5, 8), (8, 3)), ((5, 8), (2, 8, 3)), ((1, 0, 8), (4, 8, 3))])
def test_matmul_has_the_shape_of_pytorchs(a, b):
    with FakeTensorMode():
        a, b = torch.empty(a, dtype=torch.half), torch.empty(b, dtype=torch.half)
        y = warploom.torch.matmul(a, b)
        assert (y.shape, y.dtype) == ((a @ b).shape, torch.half)
        assert torch.ops.warploom.matmul(a, b, out_dtype=torch.float32).dtype == torch.float32


def test_matmul_traces_with_a_dynamic_size():
    class Layer(torch.nn.Module):
        def forward(self, x, w):
            return warploom.torch.matmul(x, w.T, activation="relu")

    sizes = {"x": {0: torch.export.Dim("rows")}, "w": None}
    program = torch.export.export(Layer(), (torch.ones(5, 8), torch.ones(3, 8)), dynamic_shapes=sizes)
    assert torch.ops.warploom.matmul.default in [node.target for node in program.graph.nodes]


def test_bad_calls_of_matmul_name_the_cause():
    x = torch.ones(4, 4)
    for args, options, cause in [
        ((x, x[:3]), {}, "a column for each row"),
        ((x, x[0]), {}, "a matrix or a batch"),
        ((x, x), {"activation": "swish"}, "relu, gelu, gelu_tanh, silu"),
        ((x.long(), x.long()), {}, '"int64"'),
        ((x, x), {}, "one NVIDIA GPU, not on cpu"),
    ]:
        with pytest.raises(ValueError, match=cause):
            warploom.torch.matmul(*args, **options)


def whole_numbers(rows=80, columns=256):
    """Which int4 holds exactly, with a scale of 1."""
    weight = torch.randint(-7, 8, (rows, columns), generator=torch.Generator().manual_seed(0)).half()
    weight[:, ::32] = -8
    weight[:, 1::32] = 7
    return weight


def test_weights_keep_what_their_format_holds():
    weight = whole_numbers()
    weights = Weights.quantize(weight.T.contiguous().T, "uint4", group=32)
    assert weights.shape == (80, 256) and torch.equal(weights.dequantize(), weight.float())


@pytest.mark.parametrize("format, group", [("uint4", 32), ("int8", None), ("mxfp4", None), ("nvfp4", None)])
def test_weights_split_along_both_sides(format, group):
    weights = Weights.quantize(torch.randn(80, 256, generator=torch.Generator().manual_seed(1)), format, group=group)
    whole = weights.dequantize()
    assert torch.equal(weights.select_rows(30, 80).dequantize(), whole[30:])
    assert torch.equal(weights.select_columns(96, 224).dequantize(), whole[:, 96:224])


def test_weights_load_from_a_checkpoint(tmp_path):
    safetensors = pytest.importorskip("safetensors.torch")
    codes, scales = torch.randn(128, 256).to(torch.float8_e4m3fn), torch.tensor([[0.5, 4.0]])
    safetensors.save_file({"up.weight": codes, "up.weight_scale_inv": scales}, tmp_path / "model.safetensors")
    assert torch.equal(Weights.load(tmp_path, "up").dequantize(), codes.float() * scales.repeat_interleave(128, 1))
    with pytest.raises(ValueError, match="down"):
        Weights.load(tmp_path, "down")


def test_bad_weights_name_the_cause():
    for weight, format, options, cause in [
        (whole_numbers(), "int3", {}, "int2, int4"),
        (whole_numbers(), "nf4", {"group": 8}, "its own groups"),
        (whole_numbers(), "int4", {"bias": torch.ones(3)}, "80 biases"),
        (whole_numbers().view(2, 40, 256), "int4", {}, "a stack of 2"),
        (whole_numbers()[:0], "int4", {}, "from 1 to"),
        (whole_numbers().int(), "int4", {}, '"int32"'),
    ]:
        with pytest.raises(ValueError, match=cause):
            Weights.quantize(weight, format, **options)


def test_a_layer_traces_whole():
    layer = Linear.from_float(torch.nn.Linear(256, 80), "int4", group=64).half()
    assert {buffer.dtype for buffer in layer.buffers()} == {torch.uint8}
    program = torch.export.export(layer, (torch.ones(2, 5, 256, dtype=torch.half),), strict=True)
    (call,) = [node for node in program.graph.nodes if node.target is torch.ops.warploom.linear.default]
    assert (call.meta["val"].shape, call.meta["val"].dtype) == ((2, 5, 80), torch.half)
    with pytest.raises(ValueError, match="have 256 columns"):
        layer(torch.ones(5, 200))
    with pytest.raises(ValueError, match="one NVIDIA GPU"):
        layer(torch.ones(5, 256))


def test_a_layers_state_goes_with_its_type():
    small, large = (Linear(Weights.quantize(scale * whole_numbers().float(), "int4")) for scale in (1, 1e9))
    stored, restored = io.BytesIO(), copy.deepcopy(small)
    torch.save(large.state_dict(), stored)
    restored.load_state_dict(torch.load(io.BytesIO(stored.getvalue())))
    assert restored._weight_type == large._weight_type != small._weight_type
    assert all(map(torch.equal, restored.buffers(), large.buffers()))
    with pytest.raises(ValueError, match="not .* in e4m3"):
        Linear(Weights.quantize(whole_numbers(), "e4m3")).load_state_dict(small.state_dict())


@pytest.mark.parametrize("swiglu", [False, True])
@pytest.mark.parametrize("kind", grouped_cases.KINDS)
def test_the_library_takes_each_grouped_operators_arguments(kind, swiglu):
    operator = getattr(torch.ops.warploom, f"grouped_matmul{kind}{'_swiglu' * swiglu}")
    args, wanted = grouped_cases.case(kind, swiglu, "cpu")
    with FakeTensorMode() as mode:
        y = operator(*tree_map_only(torch.Tensor, mode.from_tensor, args))
    assert (y.shape, y.dtype) == (wanted.shape, torch.bfloat16)
    # All else has been checked by then.
    with pytest.raises(ValueError, match="one NVIDIA GPU"):
        operator(*args)
    with pytest.raises(ValueError, match="`w` has 2 tensors"):
        operator(args[0], args[1][:2], *args[2:])


def test_grouped_options_shape_the_result():
    x, w = [torch.empty(3, 8, device="meta")], [torch.empty(8, 6, device="meta")]
    assert warploom.torch.grouped_matmul_swiglu(x, w, [], gating="halves", limit=7.0).shape == (3, 3)
    assert warploom.torch.grouped_matmul_fp8(x, w, [], [], [], out_dtype=torch.half).dtype == torch.half
    nothing = warploom.torch.grouped_matmul_swiglu([], [], [])
    assert (nothing.shape, nothing.dtype) == ((0, 0), torch.float32)


def test_stacked_experts():
    x, w = torch.ones(10, 64, dtype=torch.half), torch.ones(4, 96, 32, dtype=torch.uint8).mT
    ends, indices = torch.zeros(4, dtype=torch.int32), torch.zeros(20, dtype=torch.int32)
    args = x, w, ends, indices, indices, torch.ones(20), torch.ones(4, 1, 96), torch.ones(4, 2, 96, dtype=torch.uint8)
    options = dict(codes="mxfp4", gating="interleaved", limit=7.0, sum_rows=10)
    assert warploom.torch.grouped_matmul_stacked(*(arg.to("meta") for arg in args), **options).shape == (10, 48)
    for changed, error, cause in [
        (args, ValueError, "one NVIDIA GPU"),
        ((x, w, ends.long(), *args[3:]), TypeError, "must be torch.int32"),
        ((x, w, ends[:3], *args[3:]), ValueError, r"must be \[4\]"),
        ((x[:, :60], *args[1:]), ValueError, "needs 30 rows"),
        (args[:4], ValueError, "needs `scatter`"),
    ]:
        with pytest.raises(error, match=cause):
            warploom.torch.grouped_matmul_stacked(*changed, **options)
