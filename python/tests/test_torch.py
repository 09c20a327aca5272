"""What the operators do without a GPU: shapes, types, errors, and how they describe tensors to the library."""

import pytest

torch = pytest.importorskip("torch")

from torch._subclasses.fake_tensor import FakeTensorMode

import warploom.torch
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
