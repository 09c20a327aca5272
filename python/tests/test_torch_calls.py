"""Gradients, `out`, preparation and the way around the dispatcher, against a GPU or `runtime/tests/fake_driver/run`."""

import pytest

torch = pytest.importorskip("torch")

from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import staging
import warploom.torch
from test_driver import Driver
from warploom.torch import Linear, Weights, _linear, matmul

ACTIVATIONS = {
    None: lambda x: x,
    "relu": functional.relu,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
}


@pytest.fixture
def draw(monkeypatch):
    device = staging.choose_device(monkeypatch.setattr)
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float32: torch.randn(shape).to(device, dtype)


def assert_near(found, wanted, tolerance):
    assert found.shape == wanted.shape
    assert (found.double() - wanted).norm() <= tolerance * wanted.norm()


def assert_same_gradients(function, reference, inputs, tolerance):
    """The reference is PyTorch's own derivative, in float64."""
    ours, exact = [it.detach().requires_grad_() for it in inputs], [it.double().requires_grad_() for it in inputs]
    y, wanted = function(*ours), reference(*exact)
    assert_near(y, wanted, tolerance)
    grad = torch.randn_like(y)
    for found, expected in zip(torch.autograd.grad(y, ours, grad), torch.autograd.grad(wanted, exact, grad.double())):
        assert_near(found, expected, tolerance)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_of_matmul_with_every_input(draw, activation):
    def reference(a, b, bias, a_scale, b_scale):
        return ACTIVATIONS[activation](0.5 * (a * a_scale[:, None]) @ (b * b_scale) + 2 * bias)

    def function(*inputs):
        return matmul(*inputs, alpha=0.5, beta=2, activation=activation)

    assert_same_gradients(function, reference, [draw(6, 16), draw(16, 6), draw(6), draw(6), draw(6)], 1e-5)


@pytest.mark.parametrize(
    "a, b", [((5, 16), (16, 8)), ((2, 5, 16), (16, 8)), ((5, 16), (2, 16, 8)), ((1, 5, 16), (2, 16, 8))]
)
def test_gradients_of_batches(draw, a, b):
    assert_same_gradients(matmul, torch.matmul, [draw(*a, dtype=torch.half), draw(*b, dtype=torch.half)], 2e-3)


@pytest.mark.parametrize("rows, other", [(5, ()), (5, (5, 1)), (5, (1, 1, 1)), (0, (1,))])
def test_gradients_of_scales_and_biases_that_broadcast(draw, rows, other):
    def reference(a, b, bias, a_scale):
        return ((a * a_scale) @ b + bias).view(rows, 8)

    assert_same_gradients(matmul, reference, [draw(rows, 16), draw(16, 8), draw(*other), draw(*other)], 1e-5)


def test_gradients_of_block_scales(draw):
    a, b = draw(4, 192, dtype=torch.float8_e4m3fn), draw(144, 192, dtype=torch.float8_e4m3fn).T

    def reference(a_scale, b_scale):
        b_scales = torch.kron(b_scale, b_scale.new_ones(128, 128))[:192, :144]
        return (a.double() * torch.kron(a_scale, a_scale.new_ones(1, 128))[:, :192]) @ (b.double() * b_scales)

    def function(a_scale, b_scale):
        return matmul(a, b, None, a_scale, b_scale, out_dtype=torch.half)

    assert_same_gradients(function, reference, [draw(4, 2), draw(2, 2)], 5e-3)


def test_second_derivatives_of_matmul(draw):
    a, b = (draw(*shape, dtype=torch.float64).requires_grad_() for shape in [(2, 3), (3, 2)])
    assert torch.autograd.gradgradcheck(matmul, (a, b), fast_mode=True)


def quantized_layer(draw, **options):
    bias = draw(24)
    weights = Weights.quantize(draw(24, 128, dtype=torch.half), "uint4", group=64, bias=bias)
    return Linear(weights, device=bias.device, **options), weights.dequantize().double().to(bias.device), bias


@pytest.mark.parametrize("activation", [None, "silu"])
def test_gradients_of_a_layers_input_and_scale(draw, activation, monkeypatch):
    monkeypatch.setattr(_linear, "_DECODED_COLUMNS", 80)
    layer, weight, bias = quantized_layer(draw, activation=activation)

    def reference(x, scale):
        return ACTIVATIONS[activation](scale[..., None] * x @ weight.T + bias)

    assert_same_gradients(layer, reference, [draw(2, 3, 128, dtype=torch.half), draw(2, 3)], 5e-3)


def test_a_layers_options_reach_its_kernels(draw):
    def call(x, **options):
        return Linear(weights, device=x.device, **options)(x, out_dtype=torch.float32)

    # Each sum is 128 * 7 * 100, which f16 cannot hold.
    weights, x = Weights.from_codes(torch.full((8, 128), 7, dtype=torch.int8), "int8"), draw(3, 128).fill_(100)
    assert call(x.half(), accumulator="f16").isinf().all()
    for dtype, options in [
        (torch.int8, {"accumulator": "i32"}),
        (torch.half, {"x_layout": "intra-warp"}),
        (torch.float32, {"split_f32": True, "x_layout": "inter-warp"}),
    ]:
        assert (call(x.to(dtype), **options) == 89600).all()
    with pytest.raises(RuntimeError, match="FMA has no fragments"):
        call(x, x_layout="inter-warp")
    with pytest.raises(ValueError, match="one of f32, f16, i32"):
        call(x, accumulator="f64")


def test_the_operators_are_well_formed(draw):
    operators, (layer, *_) = torch.ops.warploom, quantized_layer(draw)
    a, b, bias, x = draw(6, 16), draw(16, 8), draw(8), draw(3, 128, dtype=torch.half)
    of_layer = list(layer.buffers()), layer._weight_type, None, "relu", None
    torch.library.opcheck(operators.matmul_out.default, (draw(6, 8), a, b, bias))
    torch.library.opcheck(operators.linear_out.default, (draw(3, 24, dtype=torch.half), x, *of_layer))
    for tensor in a, b, bias, x:
        tensor.requires_grad_()
    torch.library.opcheck(operators.matmul.default, (a, b))
    torch.library.opcheck(operators.matmul.default, (a, b, bias, draw(6).requires_grad_()), {"activation": "gelu"})
    torch.library.opcheck(operators.linear.default, (x, *of_layer))


@pytest.mark.parametrize("compiled", [False, True])
def test_out_may_be_part_of_a_tensor_and_may_be_the_bias(draw, compiled):
    def update(whole, a, b, x):
        matmul(a, b, whole[:, :8], out=whole[:, :8])
        layer(x, out=whole[:, 8:])

    (layer, weight, bias), whole = quantized_layer(draw), draw(6, 32)
    a, b, x = draw(6, 16), draw(16, 8), draw(6, 128, dtype=torch.half)
    wanted = torch.cat([whole[:, :8] + a.double() @ b.double(), x.double() @ weight.T + bias], 1)
    (torch.compile(update, fullgraph=True, backend="aot_eager") if compiled else update)(whole, a, b, x)
    assert_near(whole, wanted, 1e-3)


def test_autograd_notices_that_out_was_overwritten(draw):
    weight, out = draw(4, 4).requires_grad_(), draw(4, 4)
    loss = (weight * out).sum()
    matmul(draw(4, 4), draw(4, 4), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_out_that_cannot_be_written_is_refused(draw):
    a, (layer, *_) = draw(4, 4), quantized_layer(draw)
    for call, error, cause in [
        (lambda: matmul(a, a, out=draw(8, 8)[::2, ::2]), ValueError, "contiguous rows or columns"),
        (lambda: matmul(a, a, out=draw(1, 4).expand(4, 4)), ValueError, "elements of `y` overlap"),
        (lambda: matmul(a, a, out=draw(4, 4), out_dtype=torch.half), TypeError, "`out` is torch.float32"),
        (lambda: layer(draw(2, 2, 128), out=draw(2, 3, 24)[:, :2]), ValueError, "evenly spaced"),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_modes_subclasses_and_the_profiler_see_the_operator(draw):
    a, seen = draw(4, 4), []

    def note(function, args, kwargs):
        seen.append(function)
        return function(*args, **kwargs or {})

    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, _types, args=(), kwargs=None):
            return note(function, args, kwargs)

    class Dispatches(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
            return note(function, args, kwargs)

    class Subclass(torch.Tensor): ...

    for mode in Functions, Dispatches:
        with mode():
            matmul(a, a)
        assert seen == [torch.ops.warploom.matmul.default]
        seen.clear()
    assert type(matmul(a, a.as_subclass(Subclass))) is Subclass
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        matmul(a, a)
    assert "warploom::matmul" in [event.name for event in profile.events()]


def test_tensors_that_are_not_their_memory_give_right_results(draw):
    a, batch = draw(4, 4), draw(2, 4, 4)
    negated = torch.complex(a, a).conj().imag[:, :1]
    assert negated.is_neg()
    assert_near(matmul(a, negated), -a.double() @ a.double()[:, :1], 1e-5)
    assert not matmul(a, torch._efficientzerotensor(4, 4, device=a.device)).any()
    assert_near(torch.vmap(lambda one: matmul(one, a))(batch), batch.double() @ a.double(), 1e-5)
    with torch.device("meta"):
        assert_near(matmul(a, a), a.double() @ a.double(), 1e-5)


def test_a_prepared_range_compiles_nothing_more(draw):
    if torch.cuda.is_available():
        pytest.skip("only the fake driver counts modules")
    modules_loaded = Driver().library.fake_modules_loaded
    (layer, weight, bias), w = quantized_layer(draw), draw(8, 128, dtype=torch.half)

    def check(m):
        x, scale = draw(m, 128, dtype=torch.half), draw(m)
        assert_near(layer(x[None], scale)[0], scale[:, None] * x.double() @ weight.T + bias, 5e-3)
        by_columns = x.T.contiguous().T
        assert_near(matmul(by_columns, w.T, a_scale=scale), scale[:, None] * x.double() @ w.double().T, 5e-3)

    with warploom.torch.prepare(range(1, 19)):
        check(3)
    prepared = modules_loaded()
    for m in 1, 2, 8, 16, 18:
        check(m)
    assert modules_loaded() == prepared
    check(70)
    assert modules_loaded() > prepared
    with pytest.raises(ValueError, match="cannot be negative"), warploom.torch.prepare([-1]):
        pass
