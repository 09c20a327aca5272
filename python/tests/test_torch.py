"""What the operators do without a GPU: shapes, types, errors, and how they describe tensors to the library."""

import copy
import inspect
import io
import json
import re
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

import grouped_cases
import warploom.torch
from warploom.torch import Linear, Weights
from warploom.torch._operands import buffer_of, describable, layout_of

FIXTURES = Path(__file__).with_name("fixtures")
LIBRARIES = Path(__file__).parents[2] / "kernels/tests/weights/fixtures/libraries.safetensors"
OPERATORS = [name for name in warploom.torch.__all__ if "matmul" in name]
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


def test_weights_load_one_expert_of_a_stack():
    # What Transformers unpacks the stack to.
    file = LIBRARIES.read_bytes()
    header_end = 8 + int.from_bytes(file[:8], "little")
    start, stop = json.loads(file[8:header_end])["expected.mxfp4"]["data_offsets"]
    wanted = torch.frombuffer(bytearray(file[header_end:][start:stop]), dtype=torch.float32).view(2, 6, 64)
    for expert in 0, 1:
        assert torch.equal(Weights.load(LIBRARIES, "mxfp4", expert=expert).dequantize(), wanted[expert])
    for expert, cause in [(None, "stack of 2.*`expert`"), (2, "from 0 to 1"), (-1, "counted from 0")]:
        with pytest.raises(ValueError, match=cause):
            Weights.load(LIBRARIES, "mxfp4", expert=expert)


def packed_along_rows(codes, bits, dtype):
    """The first code of each word is in its lowest bits."""
    per_word = 8 * dtype.itemsize // bits
    return (codes.unflatten(1, (-1, per_word)) << bits * torch.arange(per_word)).sum(-1).to(dtype)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32], ids=str)
@pytest.mark.parametrize(
    "code, bits, value",
    [
        ("uint1", 1, lambda c: c),
        ("int1", 1, lambda c: 2 * c - 1),
        ("int2", 2, lambda c: c - 2),
        ("uint4", 4, lambda c: c),
        ("int8", 8, lambda c: c.to(torch.int8)),
        ("bitblas-fp4", 4, lambda c: (c % 8 > 0) * 2.0 ** (c % 8 - 7) * (1 - c // 8 * 2)),
        (torch.tensor([0.5, -3, 7, 11]), 2, lambda c: torch.tensor([0.5, -3, 7, 11])[c]),
    ],
)
def test_weights_from_packed_codes(code, bits, value, dtype):
    codes = torch.randint(2**bits, (6, 64), generator=torch.Generator().manual_seed(0))
    weights = Weights.from_codes(packed_along_rows(codes, bits, dtype), code)
    assert torch.equal(weights.dequantize(), value(codes).float())


@pytest.mark.parametrize("mode", ["original", "rescale", "quantized"])
def test_weights_from_codes_with_scales_and_zeros(mode):
    generator = torch.Generator().manual_seed(0)
    codes, scales, zeros = (torch.randint(16, (6, size), generator=generator) for size in (96, 3, 3))
    options = dict(columns=90, scales=scales.half(), zeros=zeros, zeros_mode=mode, group=32)
    weights = Weights.from_codes(packed_along_rows(codes, 4, torch.int32), "uint4", **options)
    scale, zero = scales.repeat_interleave(32, 1), zeros.repeat_interleave(32, 1)
    wanted = codes * scale - zero if mode == "rescale" else (codes - zero) * scale
    assert torch.equal(weights.dequantize(), wanted[:, :90].float())
    for layout in "none", "inter-warp", "intra-warp":
        moved = weights.with_layout(layout, torch.int8)
        assert torch.equal(moved.dequantize(), weights.dequantize()) and layout in Linear(moved)._weight_type


def test_weights_from_a_ternary_buffer():
    codes, scales = torch.randint(4, (3, 256), generator=torch.Generator().manual_seed(0)), torch.rand(3, 2).half()
    buffer = torch.cat([scales.view(torch.uint8).flatten(), packed_along_rows(codes, 2, torch.uint8).flatten()])
    wanted = torch.tensor([-1.0, 0, 1, 0])[codes] * scales.repeat_interleave(128, 1)
    for given in buffer, bytes(buffer.tolist()):
        assert torch.equal(Weights.from_ternary(given, 256).dequantize(), wanted)
    with pytest.raises(ValueError, match="128"):
        Weights.from_ternary(buffer, 200)


def test_bad_codes_name_the_cause():
    codes, scales = torch.zeros(6, 32, dtype=torch.uint8), torch.ones(6, 2)
    for changes, cause in [
        (dict(code="int3"), "uint1, uint2"),
        (dict(code=torch.ones(3)), "2, 4, 16 or 256"),
        (dict(codes=codes[0]), "must be a matrix"),
        (dict(codes=codes.float()), "must be a matrix"),
        (dict(columns=40), "take 120 bytes"),
        (dict(scales=scales), r"must be \[6, 1\].*`group`"),
        (dict(scales=scales.T, group=32), r"`scales` is \[2, 6\], but must be \[6, 2\]"),
        (dict(scales=scales, group=0), "`group` is 0"),
        (dict(zeros=scales), "need `scales`"),
        (dict(scales=scales, zeros=scales, group=32, zeros_mode="plain"), "original, rescale, quantized"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Weights.from_codes(**dict(codes=codes, code="uint4") | changes)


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
            Linear(Weights.quantize(weight, format, **options))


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


def assert_refused(layer, state, cause):
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(ValueError, match=cause):
        torch.nn.Sequential(layer).load_state_dict({f"0.{key}": value for key, value in state.items()}, strict=False)
    with pytest.raises(ValueError, match=cause):
        layer.set_extra_state(state["_extra_state"])
    torch.testing.assert_close(layer.state_dict(), before)


def test_a_state_and_a_layer_must_agree_on_the_bias():
    biased = Linear(Weights.quantize(whole_numbers(), "int4", bias=torch.ones(80)))
    unbiased = Linear(Weights.quantize(-whole_numbers(), "int4"))
    assert_refused(unbiased, biased.state_dict(), "`bias` is True in the state, but False")
    assert_refused(biased, unbiased.state_dict(), "`bias` is False in the state, but True")


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"layout": "none"}, "`layout` is none"),
        ({"operand_bits": 8}, "`operand_bits` is 8"),
        ({"stored_columns": 64}, "`stored_columns` is 64"),
        ({"table": list(range(16))}, "`table` is"),
        ({"code": "int4", "table": []}, "in int4"),
        ({"shape": [1, 3, 64]}, r"\[3, 64\]"),
        ({"version": 2}, "version 2.*upgrade"),
    ],
)
def test_a_state_whose_bytes_mean_something_else_is_refused(change, cause):
    layer = Linear(Weights.load(LIBRARIES, "fp4"))
    state = {key: torch.zeros_like(value) for key, value in layer.state_dict().items()}
    weight_type = json.loads(bytes(layer.get_extra_state().tolist())) | change
    state["_extra_state"] = torch.tensor(list(json.dumps(weight_type).encode()), dtype=torch.uint8)
    assert_refused(layer, state, cause)


def test_a_state_of_version_1_still_loads():
    """Every release must read this file, so never write it again. Its layers have every kind of buffer."""
    names = "awq", "gptq_act_order", "compressed_nvfp4"
    wanted = torch.nn.ModuleDict({name: Linear(Weights.load(LIBRARIES, name)) for name in names})
    state, model = torch.load(FIXTURES / "state-v1.pt"), copy.deepcopy(wanted)
    for buffer in model.buffers():
        buffer.zero_()
    model.load_state_dict(state)
    torch.testing.assert_close(model.state_dict(), wanted.state_dict())

    # An exported program holds this call.
    weight_type = bytes(state["awq._extra_state"].tolist()).decode()
    assert json.loads(weight_type)["version"] == 1
    packed = [state[f"awq.packed_{index}"] for index in range(4)]
    with pytest.raises(ValueError, match="one NVIDIA GPU"):
        torch.ops.warploom.linear(torch.ones(5, 64, dtype=torch.half), packed, weight_type, None, None, None)


def test_an_exported_layer_is_saved_and_loaded():
    layer, stored = Linear(Weights.quantize(whole_numbers(), "int4")), io.BytesIO()
    torch.export.save(torch.export.export(layer, (torch.ones(5, 256, dtype=torch.half),)), stored)
    program = torch.export.load(io.BytesIO(stored.getvalue()))
    (call,) = [node for node in program.graph.nodes if node.target is torch.ops.warploom.linear.default]
    assert json.loads(call.args[2])["shape"] == [1, 80, 256]
    torch.testing.assert_close(dict(program.named_buffers()), dict(layer.named_buffers()))


def test_the_operators_keep_the_schemas_that_exported_programs_rely_on():
    operators = [getattr(torch.ops.warploom, name).default for name in sorted([*OPERATORS, "grouped_linear", "linear"])]
    kept = (FIXTURES / "schemas.txt").read_text().splitlines()
    for operator, line in zip(operators, kept, strict=True):
        # An operator may gain keywords that have defaults.
        assert operator._schema.is_backward_compatible_with(torch._C.parse_schema(line)), line
    assert sum(torch.Tag.cudagraph_unsafe in operator.tags for operator in operators) == 10


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_is_exported_as_a_plain_function(name):
    function, arguments = getattr(warploom.torch, name), getattr(torch.ops.warploom, name).default._schema.arguments
    assert inspect.isfunction(function) and function.__name__ == name and function.__doc__
    found = [(it.name, it.kind is it.KEYWORD_ONLY) for it in inspect.signature(function).parameters.values()]
    assert found == [*((it.name, it.kwarg_only) for it in arguments), ("out", True)]


def test_a_type_checker_sees_the_operators_parameters(tmp_path, monkeypatch):
    mypy = pytest.importorskip("mypy.api")
    monkeypatch.chdir(tmp_path)
    Path("mypy.ini").write_text("[mypy]\n[mypy-torch.*,triton.*]\nfollow_imports = skip\n")
    calls = "".join(f"warploom.torch.{name}(wrong=1)\n" for name in OPERATORS)
    report, _, _ = mypy.run(["-c", f"import warploom.torch\n{calls}"])
    assert re.findall(r'Unexpected keyword argument "wrong" for "(\w+)"', report) == OPERATORS, report


def example(name):
    """Arguments, keywords and the shape of the result."""
    x, w = torch.ones(5, 8), torch.ones(2, 8, 6)
    if name == "matmul":
        return (x, w), {"activation": "relu"}, (2, 5, 6)
    if name == "grouped_matmul_stacked":
        return (x, w, torch.zeros(2, dtype=torch.int32)), {"gating": "halves"}, (5, 3)
    swiglu = name.endswith("_swiglu")
    args, wanted = grouped_cases.case(name.removeprefix("grouped_matmul").removesuffix("_swiglu"), swiglu, "cpu")
    return args, {"limit": 7.0} if swiglu else {}, wanted.shape


def calls_in(graph):
    return [node.target for node in graph.nodes if node.op == "call_function"]


def test_every_operator_compiles_whole_in_one_process():
    graphs = []

    def backend(module, _inputs):
        graphs.append(module.graph)
        return module

    for name in OPERATORS:
        args, options, shape = example(name)
        args = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), args)
        compiled = torch.compile(getattr(warploom.torch, name), fullgraph=True, backend=backend)
        assert compiled(*args, **options).shape == shape
        assert calls_in(graphs.pop()) == [getattr(torch.ops.warploom, name).default]


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_takes_out_and_checks_it(name):
    args, options, shape = example(name)
    args, function = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), args), getattr(warploom.torch, name)
    out = function(*args, **options)
    assert function(*args, **options, out=out) is out and out._version == 1
    assert torch.compile(function, fullgraph=True, backend="aot_eager")(*args, **options, out=out) is out
    with pytest.raises(ValueError, match="`out` is .*, but the result is"):
        function(*args, **options, out=out[1:])
    with pytest.raises(RuntimeError, match="no gradients with `out`"):
        function(*args, **options, out=out.requires_grad_())


@pytest.mark.parametrize("name", [*OPERATORS, "linear"])
def test_autocast_converts_the_factors_as_for_pytorchs_matmul(name, monkeypatch):
    layer = Linear(Weights.quantize(whole_numbers(), "int4"))
    function = getattr(torch.ops.warploom, name)
    if name == "linear":
        args = torch.ones(5, 256), list(layer.buffers()), layer._weight_type, None, None, None
    else:
        args = [arg for arg in example(name)[0] if not isinstance(arg, torch.dtype)]
    with FakeTensorMode():
        args = tree_map_only(torch.Tensor, lambda it: torch.empty(it.shape, dtype=it.dtype, device="cuda"), args)
        plain = function(*args).dtype
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        autocast = torch.autocast("cuda", torch.half)
        monkeypatch.undo()
        with autocast:
            assert function(*args).dtype == (torch.half if plain.itemsize > 1 else plain)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_exports_whole(name, strict):
    args, options, shape = example(name)

    class Model(torch.nn.Module):
        def forward(self, *args):
            return getattr(warploom.torch, name)(*args, **options)

    graph = torch.export.export(Model(), args, strict=strict).graph
    assert calls_in(graph) == [getattr(torch.ops.warploom, name).default]
    assert graph.output_node().args[0][0].meta["val"].shape == shape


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


def test_an_ambiguous_block_of_scales_can_be_stated():
    x, w, ends = torch.ones(3, 192), torch.ones(1, 192, 8, dtype=torch.int8), torch.tensor([3], dtype=torch.int32)
    w_scale, x_scale = torch.ones(1, 2, 8), torch.ones(3, 2)
    for call in [
        lambda **blocks: warploom.torch.grouped_matmul_stacked(x, w, ends, w_scale=w_scale, x_scale=x_scale, **blocks),
        lambda **blocks: warploom.torch.grouped_matmul_quant([x], [*w], [*w_scale], [], [x_scale], [], [], **blocks),
    ]:
        for blocks, cause in [
            ({}, "ambiguous.*`w_block`"),
            (dict(w_block=(96, 1)), "ambiguous.*`x_block`"),
            (dict(w_block=(64, 1)), "the stated size of 64"),
            (dict(w_block=(96,)), "along K and one along N"),
            (dict(x_block=-1), "a size of -1"),
            # The problem is valid, and only then is a GPU looked for.
            (dict(w_block=(96, 1), x_block=128), "one NVIDIA GPU"),
        ]:
            with pytest.raises(ValueError, match=cause):
                call(**blocks)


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
        ((*args[:7], args[7][0]), ValueError, r"`w_scale` is \[2, 96\], but its first dimension"),
    ]:
        with pytest.raises(error, match=cause):
            warploom.torch.grouped_matmul_stacked(*changed, **options)
