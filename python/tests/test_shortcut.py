"""The native way from tensors to a launch, against a GPU or `runtime/tests/fake_driver/run`.

NumPy stands in for PyTorch.
"""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

from test_driver import NON_BLOCKING, STRICTEST_CAPTURE, driver  # noqa: F401
from warploom import _native

DTYPES = {name: np.dtype(name) for name in ["float16", "float32", "int8", "uint8"]}
PLAIN = 1.0, 1.0, None, "exact", False, False


class Tensor:
    """A view of NumPy's, with a copy of all its memory on the GPU."""

    def __init__(self, cuda, values, device="gpu"):
        self.cuda, self.values, self.device = cuda, values, device
        self.shape, self.dtype, self.nbytes = values.shape, DTYPES[values.dtype.name], values.nbytes
        start, end = np.lib.array_utils.byte_bounds(values)
        self.host, self.size, self.offset = ctypes.c_void_p(start), ctypes.c_size_t(end - start), start % 16
        self.address = cuda.get("cuMemAlloc_v2", ctypes.c_size_t(end - start + self.offset)).value + self.offset
        cuda.call("cuMemcpyHtoDAsync_v2", ctypes.c_void_p(self.address), self.host, self.size, None)
        cuda.call("cuCtxSynchronize")

    def data_ptr(self):
        return self.address

    def stride(self):
        return tuple(stride // self.values.itemsize for stride in self.values.strides)

    def is_contiguous(self):
        return self.values.flags.c_contiguous

    def download(self):
        self.cuda.call("cuCtxSynchronize")
        self.cuda.call("cuMemcpyDtoHAsync_v2", self.host, ctypes.c_void_p(self.address), self.size, None)
        self.cuda.call("cuCtxSynchronize")
        return self.values


class Gpu:
    def __init__(self, cuda):
        self.cuda, self.stream, self.made = cuda, 0, []
        host = SimpleNamespace(gpus={0: ("gpu", _native.Library(0))}, dtypes=list(DTYPES.items()),
                               has_more_to_do=bool, current_device=int, current_stream=lambda _: self.stream,
                               empty_strided=lambda *args: self.empty(*args))
        self.shortcut = _native.Shortcut(host)

    def empty(self, shape, strides, dtype):
        self.made.append(Tensor(self.cuda, np.full(shape, 77, dtype)))
        assert self.made[-1].stride() == strides
        return self.made[-1]

    def upload(self, values):
        return values if values is None or isinstance(values, Tensor) else Tensor(self.cuda, values)

    def matmul(self, a, b, a_scale=None, b_scale=None, bias=None, out=None, out_dtype=None, options=PLAIN):
        return self.shortcut.matmul(*map(self.upload, [a, b, a_scale, b_scale, bias, out]), out_dtype, options)


@pytest.fixture
def gpu(driver):  # noqa: F811
    return Gpu(driver)


def numbers(*shape, dtype="float16"):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize(
    "a, b",
    [
        (numbers(5, 16), numbers(8, 16).T),
        (numbers(7, 20)[2:, 3:19], numbers(16, 8)),
        (numbers(1, 32)[:, ::2], numbers(3, 16, 8)),
        (numbers(5, 2, 16).transpose(1, 0, 2), numbers(1, 16, 8)),
    ],
    ids=["transposed", "offset", "stepped row", "batch inside"],
)
def test_views_and_batches(gpu, a, b):
    assert np.array_equal(gpu.matmul(a, b).download(), a @ b)


def test_a_vector_has_a_value_for_each_row_of_a_or_else_for_each_column(gpu):
    a, b = numbers(8, 16), numbers(16, 8)
    rows, columns, bias = numbers(8, 3, dtype="float32").T
    y = gpu.matmul(a, b, rows, columns, bias, out_dtype=DTYPES["float32"], options=(2.0, 3.0, "relu", *PLAIN[3:]))
    assert np.array_equal(y.download(), np.maximum(2 * rows[:, None] * (a @ b) * columns + 3 * bias, 0))
    assert y.dtype == np.float32


def test_out_may_have_gaps_and_may_be_the_bias(gpu):
    a, b, whole = numbers(5, 16), numbers(16, 8), numbers(5, 24, dtype="float32")
    wanted, out = whole.copy(), gpu.upload(whole[:, 8:16])
    wanted[:, 8:16] += a @ b
    assert gpu.matmul(a, b, bias=out, out=out) is out
    out.download()
    assert np.array_equal(whole, wanted) and not gpu.made
    square = gpu.upload(numbers(16, 16))
    with pytest.raises(ValueError, match="`y` overlaps `a`"):
        gpu.matmul(square, numbers(16, 16), out=square)


def test_what_needs_a_copy_or_is_wrong_is_declined(gpu):
    a, b = numbers(4, 16), numbers(16, 8)
    for wrong in [
        dict(a=numbers(8, 32)[::2, ::2]),
        dict(a=numbers(4, 15)),
        dict(a=numbers(16)),
        dict(a=numbers(2, 2, 4, 16)),
        dict(a=numbers(2, 4, 16), b=numbers(3, 16, 8)),
        dict(b=Tensor(gpu.cuda, b, device="elsewhere")),
        dict(b=b.astype("float32")),
        dict(bias=numbers(4)),
        dict(out=numbers(4, 9)),
        dict(out=numbers(4, 8), out_dtype=DTYPES["float32"]),
        dict(options=(1.0, 1.0, "swish", *PLAIN[3:])),
    ]:
        assert gpu.matmul(**dict(a=a, b=b) | wrong) is None, wrong


def test_only_a_captured_call_asks_for_a_workspace(gpu):
    cuda, a, b = gpu.cuda, numbers(9, 8192), numbers(72, 8192).T
    wanted, operands = a.astype("float32") @ b, [gpu.upload(a), gpu.upload(b)]
    eager, captured = (gpu.upload(np.zeros((9, 72), "float32")) for _ in range(2))
    stream, graph = cuda.get("cuStreamCreate", NON_BLOCKING), ctypes.c_void_p()
    gpu.stream = stream.value
    assert np.array_equal(gpu.matmul(*operands, out=eager).download(), wanted) and not gpu.made

    # Nothing can be uploaded during the capture.
    workspaces = [gpu.upload(np.zeros(1 << 22, "int8"))]
    workspaces[0].address += -workspaces[0].address % 256
    gpu.empty = lambda *_: workspaces.pop()
    cuda.call("cuStreamBeginCapture_v2", stream, STRICTEST_CAPTURE)
    gpu.matmul(*operands, out=captured)
    cuda.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    cuda.call("cuGraphLaunch", cuda.get("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), stream)
    assert np.array_equal(captured.download(), wanted) and not workspaces


def test_linear_takes_tokens_in_any_dimensions_that_merge(gpu):
    codes, bias = np.random.default_rng(0).integers(-8, 8, (24, 64), "int8"), numbers(24, dtype="float32")
    weights = _native.weights_from_codes(codes=codes.tobytes(), code="int8", shape=codes.shape, scales=b"",
                                         scale_dtype=None, group=None, zeros=b"", zeros_mode=None, bias=bias.tobytes())
    packed = [gpu.upload(np.frombuffer(buffer, "uint8").copy()) for buffer in weights.buffers()]
    weight_type, options = _native.WeightType(weights.type_json()), (None, "f32", "none", False)

    def linear(x, x_scale=None):
        return gpu.shortcut.linear(gpu.upload(x), packed, weight_type, gpu.upload(x_scale), None, None, options)

    x, scales = numbers(2, 3, 80)[..., :64], numbers(2, 3, 1, dtype="float32")
    assert np.array_equal(linear(x, scales).download(), scales * (x @ codes.T) + bias)
    assert np.array_equal(linear(x[0, 0]).download(), x[0, 0] @ codes.T + bias)
    assert linear(x[:, :2]) is None and linear(x[..., :63]) is None
